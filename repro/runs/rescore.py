"""Score recorded fits again with today's metrics, and store the scores that have changed."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from repro.core.progress import warn
from repro.runs.plan import Request, is_available, needs_refit, plan
from repro.runs.runner import carry_out
from repro.runs.scoring import score
from repro.runs.stored_run import StoredRun
from repro.runs.study import Study
from repro.runs.used_files import projects_running
from repro.training.device import resolve_device, tuned_for

ROUNDING = 1e-6  # a set keeps its recorded scores unless one of them moves by more


class Change(NamedTuple):
    run: str
    seed: int
    eval_set: str
    metric: str
    before: float
    after: float


def rescore(study: Study, requests: list[Request]) -> Iterator[Change]:
    """The changes, each once it is stored. A run whose weights are not on this machine is fitted
    again, and is scored only if that gives back the recorded fit."""
    store, resources = study.store, study.resources
    for request in requests:
        if not store.find(request.spec):
            continue
        with_weights = request._replace(is_opened=True)
        carry_out([task for task in plan([with_weights], store) if task.fits], store, resources)
        if needs_refit(with_weights, store):
            warn(f"{request.spec} keeps its scores, because a new fit gave other weights.")
        else:
            yield from _score_again(study, request)


def _score_again(study: Study, request: Request) -> list[Change]:
    spec, store, device = request.spec, study.store, resolve_device(study.resources.device)
    parts = tuple(part for part in request.eval_sets if is_available(spec, part))
    with store.lock(spec), tuned_for(device, study.resources.threads), projects_running(spec):
        run = StoredRun(spec, device, store)
        assert run.record is not None
        recorded, run.record.evaluations = run.record.evaluations, {}
        score(run, parts, save=lambda: None)
        changes = []
        for name in run.record.evaluations.keys() & recorded.keys():
            old, new = recorded[name], run.record.evaluations[name]
            moved = [
                Change(request.run, spec.seed, name.rpartition("@")[0], metric, value, after)
                for metric, value in old["metrics"].items()
                if abs((after := new["metrics"][metric]) - value) > ROUNDING
            ]
            if moved:
                recorded[name] = old | new | {"predict_seconds": old["predict_seconds"]}
            changes += moved
        run.record.evaluations = recorded
        if changes:
            store.save(spec, run.record)
    return sorted(changes)
