"""What a GPU needs of the code, as far as a CPU can show it."""

import pytest
import torch
from torch.overrides import TorchFunctionMode

from repro.posterior.curvature import decompose
from repro.training.device import cudnn_set_up


class NoMoveWithACast(TorchFunctionMode):
    """`a.to(b)` moves and casts at once, which between MPS and float64 gives zeros or crashes."""

    def __torch_function__(self, func, types, args=(), kwargs=None):
        if func is torch.Tensor.to and len(args) > 1 and torch.is_tensor(args[1]):
            kinds = {args[0].dtype, args[1].dtype}
            assert kinds != {torch.float32, torch.float64}
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize(
    "run", ["continual", "la/all-kron-ggn-probit", "subspace_la", "mc_dropout"]
)
def test_no_method_moves_a_tensor_as_it_casts_to_or_from_float64(study, run):
    method, _, variant = run.partition("/")
    with NoMoveWithACast():
        assert study.run(method, variant=variant or "default")


def test_a_hessian_is_decomposed_where_it_lies():
    """Nothing can be copied out of the meta device."""
    spectrum = decompose(torch.empty(4, 4, dtype=torch.float64, device="meta"))
    assert spectrum["vectors"].is_meta


def test_attention_is_kept_from_cudnn_during_a_run():
    with cudnn_set_up():
        assert not torch.backends.cuda.cudnn_sdp_enabled() and torch.backends.cudnn.benchmark
    assert torch.backends.cuda.cudnn_sdp_enabled() and not torch.backends.cudnn.benchmark
