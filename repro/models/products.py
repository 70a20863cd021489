"""Matrix products on CPUs where torch's own are slow."""

import functools

import torch
from torch import Tensor, nn


@functools.cache
def are_slow() -> bool:
    """On AMD's CPUs with AVX-512, MKL's float32 products have half the rate of a convolution."""
    if not hasattr(torch.cpu, "get_capabilities"):  # older torch cannot tell
        return False
    capabilities = torch.cpu.get_capabilities()
    is_amd = "AMD" in capabilities.get("cpu_name", "")
    return is_amd and bool(capabilities.get("avx512_f")) and torch.backends.mkl.is_available()


class ConvolvingLinear(nn.Linear):
    """`nn.Linear`, which predicts by a 1×1 convolution where that is faster."""

    def suits(self, input: Tensor) -> bool:
        return (
            input.device.type == "cpu"
            and input.dtype == torch.float32
            and not torch.is_grad_enabled()
            and are_slow()
        )

    def forward(self, input: Tensor) -> Tensor:
        if not self.suits(input):
            return super().forward(input)
        pixels = input.reshape(1, -1, 1, self.in_features).permute(0, 3, 1, 2)
        # Dilating one pixel changes nothing, but keeps a single thread from going back to MKL.
        maps = nn.functional.conv2d(pixels, self.weight[:, :, None, None], self.bias, dilation=2)
        return maps.permute(0, 2, 3, 1).reshape(*input.shape[:-1], self.out_features)


def convolve_in_place_of_products(network: nn.Module) -> None:
    """The parameters and their names stay as they are."""
    for layer in network.modules():
        if type(layer) is nn.Linear:
            layer.__class__ = ConvolvingLinear
