"""Temperature scaling (Guo et al., 2017): MAP's logits divided by one number."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Literal

from repro.core.lazy import torch
from repro.evaluation import metrics
from repro.methods.base import Method, Parent, Work
from repro.training.device import in_float64

if TYPE_CHECKING:
    from repro.data.catalog import DataSpec
    from repro.data.splits import Split
    from repro.methods.run import Run, State

LOG_LIMIT = math.log(100)


class Temperature(Method, name="temperature", label="Temperature"):
    """`target="nll"` minimises validation NLL.

    `target="la_star"` is a control: it matches LA*'s mean confidence on the validation set.
    """

    target: Literal["nll", "la_star"] = "nll"

    def parents(self, seed: int) -> list[Parent]:
        control = [Parent("la_star", reads="record")] if self.target == "la_star" else []
        return [Parent("map", reads="logits"), *control]

    def work(self, data: DataSpec) -> Work:
        return Work(passes=0, outputs="logits")

    def fit(self, run: Run) -> State:
        from scipy.optimize import minimize_scalar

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
        return (in_float64(run.parent.logits(split)) / run.state["temperature"]).softmax(1)
