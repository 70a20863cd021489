"""Carry out a plan, in this process or on Dask."""

from __future__ import annotations

import dataclasses
import os
from collections import Counter
from typing import Annotated

from repro.data.load import read_source
from repro.errors import InputError, ReproError, RunError
from repro.progress import duration, warn
from repro.runs.cluster import run_on_dask
from repro.runs.estimate import estimate
from repro.runs.execute import execute
from repro.runs.plan import Task
from repro.runs.store import Store
from repro.settings import Between, coerce_fields
from repro.training.device import resolve_device

Processes = Annotated[int, Between(1, 1024)]


@dataclasses.dataclass(frozen=True)
class Resources:
    """Where runs are computed. None of it is part of a run's key."""

    device: str = "auto"
    workers: Processes = 1
    scheduler: str | None = None
    threads: Processes | None = None

    def __post_init__(self) -> None:
        coerce_fields(self, "")
        if self.scheduler and self.scheduler.strip().lower() in ("none", "null"):
            object.__setattr__(self, "scheduler", None)
        if self.scheduler and self.workers > 1:
            raise InputError("Give either workers, for a local cluster, or a scheduler, not both.")
        if self.device not in ("auto", "cpu") and not self.scheduler:
            resolve_device(self.device)

    @property
    def threads_per_run(self) -> int | None:
        """Local workers share the cores. Otherwise torch, or the cluster's set-up, decides."""
        if self.threads or self.workers == 1:
            return self.threads
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return max(1, (cores or 1) // self.workers)

    def seconds(self, task: Task) -> float:
        """The task's share of the wall time; for a scheduler, as if on one worker like this one."""
        device = "auto" if self.scheduler else self.device
        sharing = self.workers if resolve_device(device).type == "cpu" else 1
        return estimate(task, device, self.threads_per_run) / sharing


def describe(tasks: list[Task], resources: Resources) -> str:
    reasons = ", ".join(f"{n} × {why}" for why, n in Counter(t.reason for t in tasks).items())
    seconds = sum(map(resources.seconds, tasks))
    return f"To compute: {reasons}. That takes about {duration(seconds)} on this machine."


def carry_out(tasks: list[Task], store: Store, resources: Resources) -> None:
    """Every task that can run does; the failures are raised together at the end."""
    if not tasks:
        return
    warn(describe(tasks, resources))
    if not resources.scheduler:  # a missing data set stops the study before any training
        for task in tasks:
            for part in (task.spec.data.train, task.spec.data.validation, *task.eval_sets):
                if not part.path:
                    read_source(part.source)

    failures: dict[str, str] = {}
    remote = [task for task in tasks if task.spec.is_stored]
    if resources.scheduler or (resources.workers > 1 and len(remote) > 1):
        failures = run_on_dask(remote, store, resources)
        tasks = [task for task in tasks if not task.spec.is_stored]
    for number, task in enumerate(tasks, 1):
        if any(ancestor.key in failures for ancestor in task.spec.lineage()):
            continue
        warn(f"[{number}/{len(tasks)}] {task.spec}")
        try:
            execute(task, store, resources.device, resources.threads_per_run)
        except ReproError as error:
            failures[task.spec.key] = str(error)
    if failures:
        messages = "\n".join(dict.fromkeys(failures.values()))
        raise RunError(f"{messages}\nThe runs that do not build on these are stored.")
