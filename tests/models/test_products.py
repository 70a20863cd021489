"""The linear layer that convolves, against torch's own in float64."""

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from repro.models import products


@settings(max_examples=20)
@given(
    rows=st.lists(st.integers(1, 40), max_size=2),
    widths=st.tuples(st.integers(1, 70), st.integers(1, 70)),
    bias=st.booleans(),
)
def test_a_convolution_gives_the_product(rows, widths, bias):
    torch.manual_seed(0)
    layer, inputs = torch.nn.Linear(*widths, bias), torch.randn(*rows, 2 * widths[0])[..., ::2]
    exact = layer.double()(inputs.double())
    products.convolve_in_place_of_products(layer.float())
    with pytest.MonkeyPatch.context() as patch, torch.no_grad():
        patch.setattr(products, "are_slow", lambda: True)
        assert layer.suits(inputs)
        torch.testing.assert_close(layer(inputs), exact.float())


@pytest.mark.parametrize(
    ("name", "avx512", "mkl", "expected"),
    [
        ("AMD EPYC", True, True, True),
        ("AMD EPYC", True, False, False),
        ("AMD Ryzen 7", False, True, False),
        ("Intel Xeon", True, True, False),
    ],
)
def test_where_products_are_slow(monkeypatch, name, avx512, mkl, expected):
    capabilities = {"cpu_name": name, "avx512_f": avx512}
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: capabilities, raising=False)
    monkeypatch.setattr(torch.backends.mkl, "is_available", lambda: mkl)
    assert products.are_slow.__wrapped__() is expected
