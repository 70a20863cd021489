"""Winograd's F(4×4, 3×3) convolution (Lavin and Gray, 2016), for CPUs that compute in float32.

A 4×4 tile of outputs takes 36 products for each pair of channels, where the direct sum takes 144.
The function is the same, and only the rounding differs.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from repro.models import products

TILE, WINDOW = 4, 6
MIN_CHANNELS = 64  # with fewer, the transforms cost more than the products save
TILES_PER_CHUNK = 256  # enough rows for a fast product, and few enough to stay in the cache


def _evaluation(coefficients: int) -> Tensor:
    """Takes a polynomial to its values at five points that round well, and at infinity."""
    points = torch.tensor([0, 1, -1, 0.5, -2], dtype=torch.float64)
    return torch.cat([points[:, None] ** torch.arange(coefficients), torch.eye(coefficients)[-1:]])


_FILTER = torch.kron(_evaluation(3), _evaluation(3)).float()
_TILE = _evaluation(TILE).float()
_WINDOW = _evaluation(WINDOW).inverse().T.contiguous().float()


def _along_both_sides(matrix: Tensor, squares: Tensor) -> Tensor:
    """M X Mᵀ for the squares in the first two axes."""
    rows, side = matrix.shape
    half = (matrix @ squares.reshape(side, -1)).view(rows, side, -1)
    return (matrix @ half).view(rows, rows, *squares.shape[2:])


def _squares(maps: Tensor, side: int) -> Tensor:
    """A view of N×H×W×C maps as side×side×N×down×across×C, with a square for each tile."""
    return maps.unfold(1, side, TILE).unfold(2, side, TILE).permute(4, 5, 0, 1, 2, 3)


def _transformed(matrix: Tensor, maps: Tensor) -> Tensor:
    """36×tiles×C."""
    squares = _squares(maps, matrix.shape[1]).contiguous()
    return _along_both_sides(matrix, squares).view(WINDOW**2, -1, maps.shape[3])


def _chunks(*batches: Tensor) -> Iterator[tuple[Tensor, ...]]:
    """The same few images of each N×C×H×W batch, channels last."""
    images = max(1, TILES_PER_CHUNK * TILE**2 // batches[0].shape[2:].numel())
    return zip(*(batch.permute(0, 2, 3, 1).split(images) for batch in batches), strict=True)


def _convolve(maps: Tensor, weight: Tensor, weighted_by: Tensor | None = None) -> list[Tensor]:
    """The convolution; and the gradient in `weight` of its inner product with `weighted_by`."""
    outputs, inputs = weight.shape[:2]
    filters = (_FILTER @ weight.permute(2, 3, 1, 0).reshape(9, -1)).view(-1, inputs, outputs)
    result = maps.new_empty(len(maps), *maps.shape[2:], outputs).permute(0, 3, 1, 2)
    others = [] if weighted_by is None else [weighted_by]
    sums = [torch.zeros_like(filters) for _ in others]
    for source, target, *rest in _chunks(maps, result, *others):
        windows = _transformed(_WINDOW, nn.functional.pad(source, (0, 0, 1, 1, 1, 1)))
        tiles = _squares(target, TILE)
        filtered = (windows @ filters).view(WINDOW, WINDOW, *tiles.shape[2:])
        tiles.copy_(_along_both_sides(_TILE.T, filtered))
        for total, other in zip(sums, rest, strict=True):
            total.baddbmm_(windows.mT, _transformed(_TILE, other))
    gradients = ((_FILTER.T @ total.flatten(1)).view(3, 3, inputs, outputs) for total in sums)
    return [result, *(gradient.permute(3, 2, 0, 1) for gradient in gradients)]


def _adjoint(weight: Tensor) -> Tensor:
    return weight.flip(2, 3).transpose(0, 1)


class _Convolution(torch.autograd.Function):
    """Both gradients come from the adjoint convolution, so they share its transform."""

    @staticmethod
    def forward(context: Any, input: Tensor, weight: Tensor) -> Tensor:
        context.save_for_backward(input, weight)
        return _convolve(input, weight)[0].detach()  # no view, so that a caller may add to it

    @staticmethod
    @once_differentiable
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        input, weight = context.saved_tensors
        of_input, of_adjoint = _convolve(gradient, _adjoint(weight), input)
        return of_input, _adjoint(of_adjoint)


class WinogradConv2d(nn.Conv2d):
    """`nn.Conv2d`, which it leaves the work to wherever Winograd's way is slower or will not do."""

    def suits(self, input: Tensor) -> bool:
        return (
            input.device.type == "cpu"
            and input.dtype == torch.float32
            and not torch.is_autocast_enabled("cpu")
            and not products.are_slow()
            and (self.kernel_size, self.stride, self.padding) == ((3, 3), (1, 1), (1, 1))
            and (self.dilation, self.groups, self.bias) == ((1, 1), 1, None)
            and min(self.in_channels, self.out_channels) >= MIN_CHANNELS
            and input.ndim == 4
            and not any(side % TILE for side in input.shape[2:])
            # Curvature needs forward-mode and second derivatives, which only torch's own has.
            and isinstance(self.weight, nn.Parameter)
            and (self.training or not torch.is_grad_enabled())
        )

    def forward(self, input: Tensor) -> Tensor:
        if not self.suits(input):
            return super().forward(input)
        output: Tensor = _Convolution.apply(input, self.weight)
        return output
