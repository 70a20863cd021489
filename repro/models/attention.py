"""A transformer's dropout on a CPU, where torch's masks and its attention with them are slow."""

from collections.abc import Callable
from typing import Any

from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

from repro.models.noise import dropout


def attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor,
    dropout_p: float,
    scale: float | None = None,
) -> Tensor:
    """torch's leaves its fused kernel for dropout, and then multiplies in float32."""
    scores = (query * (scale or query.shape[-1] ** -0.5)) @ key.mT
    weights = scores.masked_fill_(~attn_mask, -float("inf")).softmax(-1)
    return dropout(weights, dropout_p) @ value


class CheapDropout(TorchFunctionMode):
    """Puts our masks in the place of torch's. Attention needs a boolean mask."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if func is functional.dropout and kwargs["training"]:
            return dropout(args[0], kwargs["p"])
        if func is functional.scaled_dot_product_attention and kwargs.get("dropout_p"):
            query, key, value = args
            mask, rate = kwargs["attn_mask"], kwargs["dropout_p"]
            return attention(query, key, value, mask, rate, kwargs.get("scale"))
        return func(*args, **kwargs)
