"""Further measures of a stored fit: those that a method offers or lacks, and their values."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any

from repro.core.errors import InputError, unknown
from repro.core.lazy import np, torch
from repro.core.settings import as_list
from repro.data.load import load_split
from repro.data.parts import EvalSet
from repro.evaluation.measures import (
    MEASURES,
    MEDIAN,
    SEPARATIONS,
    STANDARD,
    Measure,
    require_unused,
)
from repro.evaluation.scores import confidence
from repro.evaluation.summary import Prediction
from repro.methods import REGISTRY, Method
from repro.methods.run import Run
from repro.methods.spec import Spec
from repro.runs.record import Record
from repro.runs.store import Store
from repro.runs.stored_run import predict

OWN_SCORE = "score_"  # a method offers one as `score_NAME(self, run, split)`


def _own_measures(method: type[Method]) -> dict[str, Measure]:
    hooks = [h for h in dir(method) if h.startswith(OWN_SCORE) and callable(getattr(method, h))]
    names = {
        f"{kind}_{h.removeprefix(OWN_SCORE)}": (kind, h)
        for h in hooks
        for kind in (*SEPARATIONS, MEDIAN)
    }
    return {name: Measure(name, np.ravel, *facts, version="own") for name, facts in names.items()}


def metric_names() -> set[str]:
    return {*STANDARD, *MEASURES, *(name for m in REGISTRY.values() for name in _own_measures(m))}


def parse_metrics(metrics: object) -> tuple[str, ...]:
    """The named metrics, less the standard ones. A score's name stands for its AUROC and FPR95."""
    found: list[str] = []
    names = as_list(() if metrics is None else metrics)
    known = metric_names() if names else set()
    for name in map(str, names):
        of_score = [f"{kind}_{name}" for kind in SEPARATIONS]
        if not known & {name, *of_score}:
            raise unknown("metric", name, known, STANDARD)
        found += [name] if name in known else of_score
    return tuple(name for name in dict.fromkeys(found) if name not in STANDARD)


def offered(method: Method) -> dict[str, Measure]:
    """Every measure that the method's outputs allow."""
    kind = type(method)
    for name in {measure.needs for measure in _own_measures(kind).values()}:
        require_unused(name.removeprefix(OWN_SCORE), f"{kind.name}.{name}")
    return {
        name: measure
        for name, measure in MEASURES.items()
        if measure.needs == "probs" or kind.offers(f"predict_{measure.needs}")
    } | _own_measures(kind)


def lack(method: Method, name: str) -> str:
    """A message that says why the method cannot give this metric, and which methods can."""
    needs = MEASURES[name].needs if name in MEASURES else "a method's own score"
    able = [
        kind.name
        for kind in REGISTRY.values()
        if kind.offers(f"predict_{needs}") or name in _own_measures(kind)
    ]
    return f"{name} needs {needs}, which {method.name} does not offer. Try {', '.join(able)}."


def try_out(measure: Measure, classes: int) -> None:
    """Call a user's measure on made-up rows, so that a fault shows now and not after training."""
    if measure.is_built_in or measure.needs.startswith(OWN_SCORE):
        return
    rows = max(50, 2 * classes)
    probs = np.random.default_rng(0).dirichlet(np.ones(classes), (3, rows))
    given = {"probs": probs[0], "logits": np.log(probs[0]), "samples": probs}[measure.needs]
    measure(given, *[] if measure.separation else [np.arange(rows) % classes])


def lacking(measures: Iterable[Measure], part: EvalSet, scores: dict[str, Any]) -> list[Measure]:
    stored = scores.get("measures", {})
    return [m for m in measures if m.applies_to(part) and m.stored_as not in stored]


def scores_of(
    record: Record, spec: Spec, part: EvalSet, measures: Iterable[Measure], store: Store
) -> dict[str, Any] | None:
    """The record's scores on a set, with the known values of `measures` added to the metrics."""
    name = spec.data.evaluation_id(part)
    if not (scores := record.evaluations.get(name)) or not measures:
        return scores
    known = scores.get("measures", {}) | store.unstored.get((spec.key, name), {})
    further = {m.name: known[m.stored_as] for m in measures if m.stored_as in known}
    return scores | {"metrics": scores["metrics"] | further}


class Measurer:
    """Computes a run's further measures, taking each kind of output once for each set."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._outputs = functools.lru_cache(maxsize=8)(self._compute)
        self._prediction = functools.lru_cache(maxsize=8)(self._predict)

    def _predict(self, part: EvalSet) -> Prediction:
        return predict(self._run, load_split(self._run.spec.data, part, self._run.device))

    def _call(self, hook: str, part: EvalSet) -> Any:
        run = self._run
        split = load_split(run.spec.data, part, run.device)
        run.reseed("predict", part.identity)
        return getattr(run.spec.method, hook)(run, split.hidden())

    def _compute(self, needs: str, part: EvalSet) -> np.ndarray:
        if needs == "probs":
            return self._prediction(part).probs
        is_own = needs.startswith(OWN_SCORE)
        output = self._call(needs if is_own else f"predict_{needs}", part)
        array = np.stack(list(map(_array, output))) if needs == "samples" else _array(output)
        rows = len(load_split(self._run.spec.data, part))
        wanted = (rows,) if is_own else (rows, self._run.spec.data.classes)
        if array.shape[needs == "samples" :] != wanted:
            name = self._run.name
            raise InputError(f"{name}'s {needs} have shape {array.shape}, and need {wanted}.")
        return array[:, None] if is_own else array

    def _scores(self, measure: Measure, part: EvalSet) -> np.ndarray:
        """Each row's OOD score. A built-in score reads only its own row, so chunks will do."""
        if measure.function is confidence:
            return self._prediction(part).ranks()
        has_chunks = self._run.spec.method.speaks_for("samples_by_rows", "predict_samples")
        if measure.is_built_in and measure.needs == "samples" and has_chunks:
            return np.concatenate([measure(_array(c)) for c in self._call("samples_by_rows", part)])
        return measure(self._outputs(measure.needs, part))

    def value(self, measure: Measure, part: EvalSet) -> float:
        data = self._run.spec.data
        if not measure.separation:
            labels = load_split(data, part).labels.numpy()
            return float(measure(self._outputs("probs", part), labels))
        if measure.separation == MEDIAN:
            return float(np.median(self._scores(measure, part)))
        sides = (self._scores(measure, each) for each in (data.test, part))
        return SEPARATIONS[measure.separation](*sides)


def _array(values: Any) -> np.ndarray:
    return torch.as_tensor(values).detach().cpu().double().numpy()
