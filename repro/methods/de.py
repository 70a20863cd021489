"""Deep ensembles (Lakshminarayanan et al., 2017): the mean prediction of independent MAP runs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from repro.core.errors import InputError
from repro.core.hashing import derive_seed
from repro.core.lazy import torch
from repro.core.settings import Between
from repro.methods.base import Method, Parent, Work
from repro.training.inference import average, log_softmax, softmax

if TYPE_CHECKING:
    from torch import Tensor

    from repro.data.catalog import DataSpec
    from repro.data.splits import Split
    from repro.methods.run import Run
    from repro.models import Model


class DeepEnsemble(Method, name="de", label="DE"):
    """A deep ensemble: the mean of the probabilities of independently trained MAP networks.

    Parameters
    ----------
    members
        The number of networks. Unless `pool` or `member_seeds` says otherwise, member 0 is the
        seed's own MAP run, and the other members' seeds are hashed from that seed.
    pool
        Whether the study's first `members` seeds make one ensemble, in place of one ensemble for
        each seed. Hashed seeds fill any places left.
    member_seeds
        The seeds of the members of a single ensemble, which may be more than `members`. Hashed
        seeds fill any places left. If it is empty, `pool` decides.
    """

    members: Annotated[int, Between(1, 1000)] = 5
    pool: bool = False
    member_seeds: tuple[int, ...] = ()

    def pools_seeds(self) -> bool:
        return self.pool or bool(self.member_seeds)

    def for_seeds(self, seeds: tuple[int, ...]) -> list[tuple[int, Method]]:
        if self.member_seeds:  # every seed would give the same ensemble
            return [(min(seeds), self)]
        if not self.pool:
            return super().for_seeds(seeds)
        pooled = tuple(sorted(seeds[: self.members]))
        return [(pooled[0], replace(self, member_seeds=pooled))]

    def check(self, data: DataSpec) -> None:
        if len(set(self.member_seeds)) != len(self.member_seeds):
            raise InputError("de.member_seeds repeats a seed. Give each once.")

    def check_network(self, model: Model, data: DataSpec) -> None:
        if model.is_trained:
            raise InputError(
                f"{model.name} comes with its weights, so all members would be the same. Register "
                "it without `weights` to train an ensemble."
            )

    def parents(self, seed: int) -> list[Parent]:
        seeds = list(self.member_seeds or [seed])
        seeds += [derive_seed("member", seed, index) for index in range(len(seeds), self.members)]
        return [Parent("map", member, reads="logits") for member in seeds]

    def work(self, data: DataSpec) -> Work:
        return Work(passes=0, outputs="logits")

    def predict(self, run: Run, split: Split) -> Tensor:
        return average(self.predict_samples(run, split))

    def predict_log_probs(self, run: Run, split: Split) -> Tensor:
        members = torch.stack([log_softmax(member.logits(split)) for member in run.parents])
        return members.logsumexp(0) - math.log(len(members))

    def predict_samples(self, run: Run, split: Split) -> Iterator[Tensor]:
        return (softmax(member.logits(split)) for member in run.parents)
