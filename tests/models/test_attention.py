"""Our masks in a transformer, against torch's own attention."""

import torch
from torch.nn import functional

from repro.models import attention
from repro.models.distilbert import DistilBertClassifier


def test_with_every_weight_kept_it_has_the_librarys_logits_and_gradients(
    tiny_distilbert, monkeypatch
):
    rates = []
    monkeypatch.setattr(attention, "dropout", lambda values, rate: rates.append(rate) or values)
    network = DistilBertClassifier.pretrained(2).with_fast_body()
    tokens = torch.randint(1, 30, (6, 9), generator=torch.Generator().manual_seed(0)).tril(2)
    found, expected = (
        (logits, *torch.autograd.grad(logits[:, 0].sum(), list(network.parameters())))
        for logits in (network.train()(tokens), network.eval().library_logits(tokens))
    )
    torch.testing.assert_close(found, expected)
    assert rates == [0.1] * (1 + 2 * 6) + [0.2]  # embeddings, two in each layer, and the head


def test_its_masks_give_the_mean_and_spread_of_torchs():
    torch.manual_seed(0)
    inputs = [torch.randn(1, 2, 5, 4).expand(20_000, -1, -1, -1) for _ in range(3)]
    options = {"attn_mask": torch.ones(5, 5, dtype=torch.bool).tril(1), "dropout_p": 0.3}
    expected = functional.scaled_dot_product_attention(*inputs, **options)
    with attention.CheapDropout():
        found = functional.scaled_dot_product_attention(*inputs, **options)
    assert not found.equal(expected)
    torch.testing.assert_close(
        torch.std_mean(found, 0), torch.std_mean(expected, 0), atol=0.04, rtol=0
    )
