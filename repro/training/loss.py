"""The loss of one batch, plain or compiled. The compiler cannot see through the lazy `torch`."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from repro.core.progress import warn

Loss = Callable[[Tensor, Tensor], Tensor]  # of inputs and labels


def batch_loss(
    network: nn.Module, mixed_precision: bool, penalty: Callable[[], Tensor] | None
) -> Loss:
    """The network's mean cross-entropy on a batch, plus any penalty."""

    def loss(inputs: Tensor, labels: Tensor) -> Tensor:
        if mixed_precision:
            with torch.autocast(inputs.device.type, torch.bfloat16, cache_enabled=False):
                logits = network(inputs).float()
        else:
            logits = network(inputs)
        cross_entropy = nn.functional.cross_entropy(logits, labels)
        return cross_entropy + penalty() if penalty else cross_entropy

    return loss


class CompiledLoss:
    """A loss under `torch.compile`, which fuses BatchNorm, ReLU and dropout on a GPU.

    The compiler needs Triton and a C compiler. Where they are missing, the plain loss is used.
    """

    def __init__(self, loss: Loss) -> None:
        self._plain = loss
        self._loss: Loss = torch.compile(loss, dynamic=False)

    def __call__(self, inputs: Tensor, labels: Tensor) -> Tensor:
        try:
            return self._loss(inputs, labels)
        except torch._dynamo.exc.TorchDynamoException as error:
            cause = str(error).strip().partition("\n")[0]
            warn(f"Training goes on without torch.compile, and so more slowly: {cause}")
            self._loss = self._plain
            return self._plain(inputs, labels)
