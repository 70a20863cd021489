"""The training loop of every method."""

from __future__ import annotations

import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from repro.core.errors import RunError
from repro.core.lazy import torch
from repro.core.progress import progress
from repro.evaluation import metrics
from repro.training import deadline
from repro.training.checkpoint import Checkpoint
from repro.training.device import has_bfloat16
from repro.training.graphs import GraphedStep
from repro.training.inference import apply, softmax
from repro.training.optimisers import Schedule

if TYPE_CHECKING:
    from repro.data.splits import Split
    from repro.training.loss import Loss


State = dict[str, "torch.Tensor"]
MIN_ROWS_TO_COMPILE = 3_000_000  # a shorter training would not win back the time of compiling


class Trainee(Protocol):
    """What the training loop needs of a run."""

    checkpoint: Path | None
    resumed_seconds: float
    notes: dict[str, Any]

    @property
    def name(self) -> str: ...
    @property
    def train(self) -> Split: ...
    @property
    def validation(self) -> Split: ...
    def reseed(self, *purpose: object) -> None: ...


class Step:
    """One optimiser step on some training rows. It never waits for the device."""

    def __init__(
        self,
        network: torch.nn.Module,
        optimiser: torch.optim.Optimizer,
        split: Split,
        mixed_precision: bool = False,
        penalty: Callable[[], torch.Tensor] | None = None,
        max_grad_norm: float | None = None,
        graphed: bool = False,
    ) -> None:
        from repro.training.loss import batch_loss

        self.network, self.optimiser, self.split = network, optimiser, split
        self.mixed_precision = mixed_precision and has_bfloat16(split.device)
        self._loss = batch_loss(network, self.mixed_precision, penalty)
        self.penalty, self.max_grad_norm = penalty, max_grad_norm
        self.summed_loss = torch.zeros((), device=split.device)
        self._graphed = graphed and split.device.type == "cuda" and split.has_fixed_shape
        self._take = GraphedStep(self._compute) if self._graphed else self._compute
        self._on_device: dict[str, torch.Tensor] = {}
        self._compiled: dict[int, Loss] = {}  # by the size of the batch

    def compile_for(self, batch_size: int) -> None:
        """Compile the loss for batches of this size, where a GPU waits for its memory."""
        from repro.training.loss import CompiledLoss

        if self._graphed and self.mixed_precision:
            self._compiled[batch_size] = CompiledLoss(self._loss)

    def __call__(self, rows: torch.Tensor, settings: dict[str, float]) -> None:
        if self._graphed:  # a graph reads its settings from fixed addresses
            for name, value in settings.items():
                if name not in self._on_device:
                    self._on_device[name] = torch.zeros((), device=self.split.device)
                self._on_device[name].fill_(value)
        for group in self.optimiser.param_groups:
            group.update(self._on_device or settings)
        self._take(rows)

    def _compute(self, rows: torch.Tensor) -> None:
        self.optimiser.zero_grad()
        loss_of = self._compiled.get(len(rows), self._loss)
        loss = loss_of(self.split.inputs(rows, augment=True), self.split.labels_of(rows))
        loss.backward()
        if self.max_grad_norm:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.max_grad_norm)
        self.optimiser.step()
        self.summed_loss.add_(loss.detach(), alpha=len(rows))


def steps_per_epoch(rows: int, batch_size: int) -> int:
    return math.ceil(rows / batch_size)


def train(
    run: Trainee,
    step: Step,
    schedule: Schedule,
    *,
    epochs: int,
    batch_size: int,
    before_step: Callable[[int, State], None] | None = None,
    after_step: Callable[[int, State], None] | None = None,
    after_epoch: Callable[[torch.Tensor, State], None] | None = None,
) -> State:
    """Take the step on every batch of every epoch, resuming from the last checkpoint.

    The hooks get the step's number or the validation probabilities, and a dictionary for tensors
    to keep (weight samples, say). That dictionary survives a restart, and is returned.
    """
    network = step.network
    per_epoch = steps_per_epoch(len(run.train), batch_size)
    checkpoint = Checkpoint(run.checkpoint, network, step.optimiser)
    checkpoint.restore()
    done, history, kept = checkpoint.progress, checkpoint.progress.history, checkpoint.kept
    run.resumed_seconds = done.seconds + sum(epoch["seconds"] for epoch in history)
    precision = "bfloat16 mixed" if step.mixed_precision else "float32"
    done.precisions = sorted({*done.precisions, precision})
    if (epochs - len(history)) * len(run.train) >= MIN_ROWS_TO_COMPILE:
        step.compile_for(batch_size)

    for epoch in progress(range(len(history), epochs), f"{run.name} epochs"):
        started = time.perf_counter() - done.seconds
        run.reseed("epoch", epoch)  # so the epoch's number decides its batches
        batches = run.train.shuffled(batch_size)
        if done.steps:
            checkpoint.restore_random_state()
        network.train()
        step.summed_loss.fill_(done.summed_loss)
        for rows in batches[done.steps :]:
            number = epoch * per_epoch + done.steps
            if before_step:
                before_step(number, kept)
            step(rows, schedule(number, epochs * per_epoch))
            if after_step:
                after_step(number, kept)
            done.steps += 1
            is_late = deadline.has_passed()
            if checkpoint.is_due() or is_late:
                done.summed_loss = step.summed_loss.item()
                done.seconds = time.perf_counter() - started
                checkpoint.save()
            if is_late:
                raise deadline.OutOfTime

        loss = step.summed_loss.item() / len(run.train)
        with torch.random.fork_rng([]):  # validating a random network takes no draws of training
            probs = softmax(apply(network.eval(), run.validation))
        if not (math.isfinite(loss) and probs.isfinite().all()):
            checkpoint.discard()
            raise RunError(f"Training diverged in epoch {epoch + 1}. Lower the learning rate (lr).")
        if after_epoch:
            after_epoch(probs, kept)
        history.append(
            {
                "loss": loss,
                "accuracy": metrics.accuracy(probs, run.validation.labels),
                "nll": metrics.nll(probs, run.validation.labels),
                "seconds": time.perf_counter() - started,
            }
        )
        done.steps, done.summed_loss, done.seconds = 0, 0.0, 0.0
        if checkpoint.is_due():
            checkpoint.save()

    run.notes["curve"] = {name: [epoch[name] for epoch in history] for name in history[0]}
    run.notes["steps"] = epochs * per_epoch
    run.notes["precision"] = " and ".join(done.precisions)
    network.eval()
    return kept
