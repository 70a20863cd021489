"""Cheap random masks. On a CPU, torch's own draws cost more than the convolutions beside them."""

import math
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_BYTE_TO_SIGNS = 1.0 - 2.0 * ((torch.arange(256)[:, None] >> torch.arange(8)) & 1).float()


def _random_bytes(count: int) -> np.ndarray:
    # Seeded from torch's stream, so that one seed still decides everything.
    generator = np.random.SFC64(int(torch.randint(2**62, ())))
    return generator.random_raw(-(-count // 8)).view(np.uint8)[:count]


def _laid_out_like(flat: Tensor, like: Tensor) -> Tensor:
    """View `flat` with the strides of `like`, which keeps their product on the vectorised path."""
    return flat.as_strided(like.shape, torch.empty_like(like, device="meta").stride())


def random_signs(like: Tensor) -> Tensor:
    """Independent ±1 in the shape of `like`, from one random bit each."""
    if like.device.type != "cpu":
        return torch.randn_like(like).sign_()
    rows = torch.from_numpy(_random_bytes(-(-like.numel() // 8)).astype(np.int32))
    return _laid_out_like(_BYTE_TO_SIGNS.to(like.dtype).index_select(0, rows).view(-1), like)


class _Masked(torch.autograd.Function):
    """Multiplies by a mask, and keeps only a byte of it per element for the backward pass."""

    @staticmethod
    def forward(context: Any, input: Tensor, kept: np.ndarray, scale: float) -> Tensor:
        layout = torch.empty_like(input, device="meta")

        def masked(values: Tensor) -> Tensor:
            mask = torch.from_numpy(np.multiply(kept, np.float32(scale))).to(values.dtype)
            return _laid_out_like(mask, layout).mul_(values)

        context.masked = masked
        return masked(input).detach()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return context.masked(gradients[0]), None, None


def dropout_draws(shape: tuple[int, ...], rate: float) -> tuple[np.ndarray, int]:
    """16 random bits per element, and the least draw that keeps one. The rate is exact to 2⁻¹⁶."""
    draws = _random_bytes(2 * math.prod(shape)).view(np.uint16).reshape(shape)
    return draws, min(round(rate * 2**16), 2**16 - 1)


def dropout(input: Tensor, rate: float) -> Tensor:
    """`torch.nn.functional.dropout` in training, with masks from `dropout_draws` on a CPU."""
    if not 0 < rate < 1 or input.device.type != "cpu":
        return nn.functional.dropout(input, rate)
    draws, threshold = dropout_draws((input.numel(),), rate)
    output: Tensor = _Masked.apply(input, draws >= threshold, 1 / (1 - rate))
    return output


class Dropout(nn.Dropout):
    """`nn.Dropout`, with the cheaper masks of `dropout_draws` on a CPU."""

    def forward(self, input: Tensor) -> Tensor:
        return dropout(input, self.p) if self.training else super().forward(input)
