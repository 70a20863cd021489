"""What a method works with: a run's data, its parents and, once fitted, its state."""

from __future__ import annotations

import contextlib
import copy
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from repro.core.errors import InputError
from repro.core.hashing import derive_seed
from repro.core.lazy import torch
from repro.core.tensors import under_prefix, with_prefix
from repro.data.load import load_split
from repro.training.device import algebra_device
from repro.training.inference import apply, features_and_logits, finite_logits, place
from repro.training.loop import State as State
from repro.training.loop import Step

if TYPE_CHECKING:
    from repro.data.splits import Split
    from repro.methods.spec import Spec
    from repro.models.head import Head


def network_state(network: torch.nn.Module) -> State:
    """A network's weights as a state. Return it from `fit`, and `run.network()` rebuilds them.

    Parameters
    ----------
    network
        The trained network, with the architecture of `run.fresh_network()`.
    """
    return with_prefix("network", network.state_dict())


class Run:
    """One method with its settings, data and seed, as `fit` and `predict` get it.

    A run has no way to the test or OOD sets, so no fit can read them.

    Attributes
    ----------
    train
        The training split, with `labels`, `len()` and `batches()`.
    validation
        The split that is held out for tuning, with `labels`, `len()` and `batches()`.
    parent
        The first run that this one builds on. By default, the `map` run of the same seed.
    parents
        Every run that this one builds on, in the order of the method's `parents`.
    state
        The dictionary of tensors that `fit` returned. During `fit`, only the parents have one.
    head
        A copy of the last layer of the run's trained network, as an `nn.Linear`.
    notes
        A dictionary for what `fit` wants to report. It goes into the record as JSON.
    """

    def __init__(self, spec: Spec, device: torch.device, parents: list[Run]) -> None:
        self.spec, self.device, self.parents = spec, device, parents
        self.notes: dict[str, Any] = {}
        self.validation_metrics: dict[str, float] = {}
        self.checkpoint: Path | None = None
        self.resumed_seconds = 0.0
        self.memo: dict[str, Any] = {}  # objects worth keeping from one prediction to the next
        self.is_fitted = False
        self._state: State | None = None
        self.outputs: State = {}

    @property
    def name(self) -> str:
        return self.spec.method.name

    @property
    def parent(self) -> Run:
        return self.parents[0]

    @cached_property
    def train(self) -> Split:
        return load_split(self.spec.data, self.spec.data.train, self.device)

    @cached_property
    def validation(self) -> Split:
        return load_split(self.spec.data, self.spec.data.validation, self.device)

    @property
    def state(self) -> State:
        """The dictionary of tensors that the method's `fit` returned."""
        if self._state is None:
            self._state = self._on_device(self.load_state())
        return self._state

    def load_state(self) -> State:
        raise InputError(
            f"{self.spec} has no state until its fit has returned. In fit, use run.parent."
        )

    def _on_device(self, state: State) -> State:
        return {
            name: t.to(algebra_device(self.device) if t.dtype == torch.float64 else self.device)
            for name, t in state.items()
        }

    def reseed(self, *purpose: object) -> None:
        """Restart torch's random numbers, from the run's seed and the numbers' purpose."""
        torch.manual_seed(derive_seed(self.spec.seed, self.name, purpose))

    def fit(self) -> Run:
        self.reseed("fit")
        state = self.spec.method.fit(self)
        try:
            tensors = {name: torch.as_tensor(v).detach() for name, v in (state or {}).items()}
        except (AttributeError, TypeError, ValueError, RuntimeError):
            raise InputError(
                f"{self.name}.fit must return a dict of tensors or numbers. "
                "For a network, return repro.network_state(network)."
            ) from None
        self._state, self.outputs, self.is_fitted = self._on_device(tensors), {}, True
        return self

    def predict(self, split: Split) -> torch.Tensor:
        """The fitted run's N×C class probabilities, whichever sets were predicted before.

        Parameters
        ----------
        split
            The rows to predict, such as `run.validation`.
        """
        if not self.is_fitted:
            raise InputError(f"{self.spec} has not been fitted. Call fit first.")
        self.reseed("predict", split.description.identity)
        return self.spec.method.predict(self, split)

    def fresh_network(self) -> torch.nn.Module:
        """A newly initialised network of the run's architecture, on the run's device."""
        return self.spec.model.build(self.spec.data, self.spec.architecture[1]).to(self.device)

    def fast_network(self) -> torch.nn.Module:
        """A fresh network in the faster layers of training, which other libraries may not know."""
        model, data = self.spec.model, self.spec.data
        if model.is_built_in:
            return place(model.build_fast(data, self.spec.architecture[1]), self.device)
        with self._as_first_built():
            return self.fresh_network()

    @contextlib.contextmanager
    def _as_first_built(self) -> Iterator[None]:
        """Seed torch alike for every build: a user's network may hold unsaved random tensors."""
        with torch.random.fork_rng([]):
            seed = derive_seed(next(self.spec.lineage()).seed, "network")
            torch.default_generator.manual_seed(seed)
            yield

    def step(
        self,
        network: torch.nn.Module,
        optimiser: torch.optim.Optimizer,
        penalty: Callable[[], torch.Tensor] | None = None,
        max_grad_norm: float | None = None,
    ) -> Step:
        """A step that minimises mean cross-entropy plus `penalty()` on the training rows."""
        model = self.spec.model
        graphed = self.spec.is_built_in  # a user's code may do what a graph cannot record
        return Step(
            network,
            optimiser,
            self.train,
            model.has_mixed_precision,
            penalty,
            max_grad_norm,
            graphed,
        )

    def network(self, fast: bool = False) -> torch.nn.Module:
        """A copy of the run's trained network, in evaluation mode. Changing it harms nothing.

        In `fit`, the run has no network yet, so ask `run.parent`.

        Parameters
        ----------
        fast
            Whether to use this package's faster layers, which other libraries may not understand.
        """
        return self._network_from(self.state, fast)

    def _network_from(self, state: State, fast: bool) -> torch.nn.Module:
        weights = under_prefix("network", state)
        if not weights or not self.spec.method.keeps_one_network:
            advice = " Ask for that of the run it builds on." if self.parents else ""
            raise InputError(f"{self.name} keeps no single network.{advice}")
        with self._as_first_built():  # so a cache that skips this call changes no later draws
            network = self.fast_network() if fast else self.fresh_network()
        network.load_state_dict(weights)
        return network.eval()

    @cached_property
    def _network(self) -> torch.nn.Module:
        return self._network_from(self._untouched_state(), fast=True)

    def _untouched_state(self) -> State:
        return self.state

    @cached_property
    def _head(self) -> Head:
        return self.head_of(self._network)

    @property
    def head(self) -> torch.nn.Linear:
        """A copy of the network's last layer."""
        return copy.deepcopy(self._head.layer).to(self.device)

    def head_of(self, network: torch.nn.Module) -> Head:
        return self.spec.model.head(network, self.spec.data)

    def features(self, split: Split) -> torch.Tensor:
        """The inputs of the trained network's last layer, as N×D. They are computed only once.

        Parameters
        ----------
        split
            The rows to pass through. Training rows get one fixed draw of their augmentation.
        """
        features = self.remembered("features", split, lambda: self._one_pass(split, "features"))
        return self.checked_features(features, split)

    def logits(self, split: Split) -> torch.Tensor:
        """The trained network's outputs before the softmax, as N×C. They are computed only once.

        Parameters
        ----------
        split
            The rows to pass through, such as `run.validation`.
        """

        def compute() -> torch.Tensor:
            model, data = self.spec.model, self.spec.data
            if model.gives_both_in_one_pass(data) and model.is_built_in:
                with torch.no_grad():  # from the features, which may be stored already
                    return self.head.forward(self.features(split))
            if model.gives_both_in_one_pass(data):
                return self._one_pass(split, "logits")
            return finite_logits(apply(self._network, split), split, model.name)

        return self.remembered("logits", split, compute)

    def _one_pass(self, split: Split, wanted: Literal["features", "logits"]) -> torch.Tensor:
        """Compute features and logits together, and cache the unwanted one too if that pays."""
        model = self.spec.model
        with torch.random.fork_rng([self.device] if self.device.type == "cuda" else []):
            self.reseed("augmentation")
            features, logits = features_and_logits(
                self._network, self._head, split.augmented_once()
            )
        both = {"features": features, "logits": finite_logits(logits, split, model.name)}
        if model.gives_both_in_one_pass(self.spec.data) and not model.is_built_in:
            other = "logits" if wanted == "features" else "features"
            self.remembered(other, split, lambda: both[other])
        return both[wanted]

    def checked_features(self, features: torch.Tensor, split: Split) -> torch.Tensor:
        """Refuse features on which the head did not give the network's own output."""
        if (is_wrong := features.isnan().any(1)).any():
            raise self.spec.model.no_head(
                f"on {split.name_of_row(int(is_wrong.int().argmax()))}, its output is not that of "
                f"its last linear layer, {self._head.place.removeprefix('network.')}"
            )
        return features

    def logit_gaussian(self, split: Split) -> tuple[torch.Tensor, torch.Tensor]:
        """The mean (N×C) and covariance (N×C×C) of each row's logits under a Laplace posterior.

        Runs of `la`, `la_star` and `swag_la` have them.

        Parameters
        ----------
        split
            The rows to predict, such as `run.validation`.
        """
        if not (find := getattr(self.spec.method, "logit_gaussian", None)):
            raise InputError(f'{self.name} has no Gaussian over logits. Build on Parent("la").')
        mean, covariance = find(self, split)
        return mean, covariance

    def remembered(
        self, kind: str, split: Split, compute: Callable[[], torch.Tensor]
    ) -> torch.Tensor:
        """A copy of `compute()`, which runs only once for each kind of output and split."""
        if not self._is_as_described(split):
            return compute()
        name = f"{kind}-{split.description.identity}"
        if name not in self.outputs:
            self.outputs |= self._on_device({name: self._fetch_or_compute(name, compute)})
        return self.outputs[name].clone()

    def _is_as_described(self, split: Split) -> bool:
        return True

    def _fetch_or_compute(self, name: str, compute: Callable[[], torch.Tensor]) -> torch.Tensor:
        return compute()
