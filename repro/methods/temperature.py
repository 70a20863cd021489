"""Temperature scaling (Guo et al., 2017): MAP's logits divided by one number."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from repro.core.errors import InputError, unknown
from repro.core.lazy import torch
from repro.core.settings import Count, Positive
from repro.evaluation import metrics
from repro.methods.base import REGISTRY, Method, Parent, Work
from repro.methods.snapshot import network_after
from repro.training.device import in_float64

if TYPE_CHECKING:
    from repro.data.catalog import DataSpec
    from repro.data.splits import Split
    from repro.methods.run import Run, State

LOG_LIMIT = math.log(100)


class Temperature(Method, name="temperature", label="Temperature"):
    """`target="nll"` minimises validation NLL.

    A method's name, such as `la_star`, makes it a control: it matches that method's mean
    confidence on the validation set. A number is the temperature itself.
    """

    target: Positive | str = "nll"
    after_epoch: Count | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.target, str) and self.target not in REGISTRY:
            object.__setattr__(self, "target", self.target.strip().lower())
            if self.target not in ("nll", *REGISTRY):
                raise unknown("temperature.target", self.target, ["nll", *REGISTRY])

    def parents(self, seed: int) -> list[Parent]:
        control = [Parent(str(self.target), reads="record")] if self.target in REGISTRY else []
        return [network_after(self.after_epoch, reads="logits"), *control]

    def check_parents(self, parents: list[Method]) -> None:
        if any(getattr(each, "after_epoch", None) != self.after_epoch for each in parents):
            raise InputError(
                f"This temperature and its target, {self.target}, are of different epochs. "
                "Set all.after_epoch, with a target that has that setting."
            )

    def work(self, data: DataSpec) -> Work:
        return Work(passes=0, outputs="logits")

    def fit(self, run: Run) -> State:
        from scipy.optimize import minimize_scalar

        if not isinstance(self.target, str):
            run.notes["temperature"] = self.target
            return {"temperature": torch.tensor(self.target, dtype=torch.float64)}
        logits = in_float64(run.parent.logits(run.validation)).cpu()
        labels = run.validation.labels.cpu()

        def loss(log_temperature: float) -> float:
            scaled = logits / math.exp(log_temperature)
            if self.target == "nll":
                return float(torch.nn.functional.cross_entropy(scaled, labels))
            wanted = run.parents[1].validation_metrics["confidence"]
            return abs(metrics.confidence(scaled.softmax(1)) - wanted)

        best = minimize_scalar(loss, bounds=(-LOG_LIMIT, LOG_LIMIT), options={"xatol": 1e-9}).x
        run.notes |= {"temperature": math.exp(best), "at_edge": abs(best) > 0.999 * LOG_LIMIT}
        return {"temperature": torch.tensor(math.exp(best), dtype=torch.float64)}

    def predict(self, run: Run, split: Split) -> torch.Tensor:
        return self.predict_logits(run, split).softmax(1)

    def predict_logits(self, run: Run, split: Split) -> torch.Tensor:
        return in_float64(run.parent.logits(split)) / run.state["temperature"]
