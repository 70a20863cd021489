"""Score recorded fits again with today's metrics, and store the scores that have changed."""

from __future__ import annotations

import dataclasses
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
# Two fits can differ in weights too small to matter. They predict alike if these agree on each set.
FINGERPRINT = ("accuracy", "confidence")


class Change(NamedTuple):
    run: str
    seed: int
    eval_set: str
    metric: str
    before: float
    after: float


def rescore(study: Study, requests: list[Request]) -> Iterator[Change]:
    """Score the requested runs again, and yield each changed number once it is stored.

    A run whose weights are not on this machine is fitted again, and its scores change only if the
    new fit gives back the recorded predictions.
    """
    store, resources = study.store, study.resources
    for request in requests:
        if not store.find(request.spec):
            continue
        with_weights = request._replace(is_opened=True)
        fits = [task for task in plan([with_weights], store) if task.fits]
        carry_out(fits, store, resources)
        is_new = any(task.spec.key == request.spec.key for task in fits)
        yield from _score_again(study, request, needs_refit(with_weights, store), is_new)


def _score_again(study: Study, request: Request, is_refit: bool, is_new: bool) -> list[Change]:
    spec, store, device = request.spec, study.store, resolve_device(study.resources.device)
    parts = tuple(part for part in request.eval_sets if is_available(spec, part))
    with store.lock(spec), tuned_for(device, study.resources.threads), projects_running(spec):
        record, run = store.find(spec), StoredRun(spec, device, store.refits if is_refit else store)
        assert record is not None
        assert run.record is not None
        if not (is_refit and is_new):  # a new refit has only just been scored
            run.record = dataclasses.replace(run.record, evaluations={})
        score(run, parts, save=lambda: None)
        changes, evaluations = [], dict(record.evaluations)
        for name in run.record.evaluations.keys() & evaluations.keys():
            old, new = evaluations[name], run.record.evaluations[name]
            moved = [
                Change(request.run, spec.seed, name.rpartition("@")[0], metric, value, after)
                for metric, value in old["metrics"].items()
                if abs((after := new["metrics"][metric]) - value) > ROUNDING
            ]
            if moved:
                evaluations[name] = old | new | {"predict_seconds": old["predict_seconds"]}
            elif added := new.keys() - old.keys():
                evaluations[name] = old | {entry: new[entry] for entry in added}
            changes += moved
        if is_refit and any(change.metric in FINGERPRINT for change in changes):
            warn(f"{spec} keeps its scores, because a new fit gave other predictions.")
            return []
        if evaluations != record.evaluations:
            store.save(spec, dataclasses.replace(record, evaluations=evaluations))
    return sorted(changes)
