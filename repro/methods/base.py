"""The one shape of a method: settings, the runs it builds on, `fit` and `predict`."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, dataclass_transform

from repro.core.errors import InputError
from repro.core.project import Project
from repro.core.settings import coerce_fields
from repro.models import Model, model_named

if TYPE_CHECKING:
    from torch import Tensor

    from repro.data.catalog import DataSpec
    from repro.data.splits import Split
    from repro.methods.run import Run, State
    from repro.training.loop import Step

REGISTRY: dict[str, type[Method]] = {}


@dataclasses.dataclass(frozen=True)
class Parent:
    """A run that a method builds on, as the method's `parents` lists it.

    Attributes
    ----------
    method
        The name of the parent's method, such as `map` or `swa`.
    seed
        The parent's seed. `None` is the seed of the run that builds on it.
    settings
        Settings that the parent must have, such as `{"dropout": 0.5}`.
    reads
        How much of the parent has to be on this machine: its `weights`, only its stored `logits`,
        or only its `record`.
    """

    method: str
    seed: int | None = None
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    reads: Literal["weights", "logits", "record"] = "weights"


class Work(NamedTuple):
    """What a run costs, for time estimates: a fit's rows, and the passes for each predicted row.

    `outputs` names the stored outputs that the run reads: its parents', or its own.
    `timed_as` names the run of the costs benchmark whose work on those outputs is the nearest.
    """

    trained_rows: float = 0
    inferred_rows: float = 0
    passes: float = 1
    outputs: Literal["", "features", "logits", "own logits"] = ""
    timed_as: str = ""


@dataclass_transform(frozen_default=True)
@dataclasses.dataclass(frozen=True)
class Method:
    """The base class of every method. A subclass with a name is available everywhere.

    ```python
    class Sharpened(Method, name="sharpened"):
        power: float = 2.0

        def predict(self, run, split):
            return (self.power * run.parent.logits(split)).softmax(-1)
    ```

    Annotated attributes are the settings. By default a method builds on its seed's `map` run.
    Beside `name`, the class line may give a `label`, which tables and figures show.
    """

    name: ClassVar[str]
    label: ClassVar[str]
    version: ClassVar[int] = 1  # raise it when a change to the code changes the results
    keeps_one_network: ClassVar[bool] = True  # if its state has `network.*` at all
    has_predictor: ClassVar[bool] = False  # a built-in method needs no more than one network
    project: ClassVar[Project | None] = None  # the imported file that defines the method, if any

    def __init_subclass__(
        cls, name: str | None = None, label: str | None = None, registers: bool = True
    ) -> None:
        if not registers:  # such a subclass is used directly, under its base method's name
            return
        if not name or not isinstance(name, str) or "/" in name or name in ("all", "data"):
            raise InputError(
                f'Name the method, without a slash: class {cls.__name__}(Method, name="my_method").'
            )
        if name in REGISTRY and REGISTRY[name].is_built_in() and not cls.is_built_in():
            raise InputError(f"{name!r} is a built-in method. Choose another name.")
        label = label or name
        for other in REGISTRY.values():
            if other.name != name and other.label.casefold() == label.casefold():
                raise InputError(
                    f"The method {other.name} has the label {other.label!r} already, so no table "
                    f"could tell the two apart. Give {name} another label."
                )
        for setting, default in list(vars(cls).items()):
            is_setting = "ClassVar" not in str(cls.__annotations__.get(setting, "ClassVar"))
            if is_setting and isinstance(default, list | dict | set):
                copied = functools.partial(copy.deepcopy, default)
                setattr(cls, setting, dataclasses.field(default_factory=copied))
        dataclasses.dataclass(frozen=True)(cls)
        cls.name, cls.label, cls.project = name, label, None
        if not cls.is_built_in():  # a setting may be a list, which has no hash
            cls.__hash__ = lambda self: hash(name)  # type: ignore[method-assign]
        REGISTRY[name] = cls

    def __post_init__(self) -> None:
        coerce_fields(self, self.name)

    @classmethod
    def is_built_in(cls) -> bool:
        return cls.__module__.startswith("repro.methods.")

    def pools_seeds(self) -> bool:
        """Whether all of a study's seeds make one run, which each seed's children then share."""
        return False

    def for_seeds(self, seeds: tuple[int, ...]) -> list[tuple[int, Method]]:
        """The seed and method of each run to make: one for each seed, unless they are pooled."""
        return [(seed, self) for seed in seeds]

    def parents(self, seed: int) -> list[Parent]:
        """The runs that this method builds on, as a list of `Parent`. By default, one `map` run.

        Parameters
        ----------
        seed
            The seed of the run that needs the parents.
        """
        return [Parent("map")]

    def check(self, data: DataSpec) -> None:
        """Before any fit, raise `InputError` if the settings cannot work on this data."""

    def check_parents(self, parents: list[Method]) -> None:
        """Raise `InputError` if the settings cannot work with those of the parent runs."""

    def check_network(self, model: Model, data: DataSpec) -> None:
        """Raise `InputError` if the settings cannot work with this network."""

    def work(self, data: DataSpec) -> Work:
        return Work()

    def changes_its_network(self, data: DataSpec) -> bool:
        """Whether the method trains the network that it gets, or puts it in another mode."""
        return bool(self.work(data).trained_rows)

    def needs_validation(self) -> bool:
        """Whether `fit` is sure to read the validation rows."""
        return False

    def as_predictor(self, run: Run) -> tuple[Method, State]:
        """The method and the state with which a predictor gives this fitted run's probabilities."""
        return self, run.state

    def predicting_parents(self, run: Run) -> list[Run]:
        """Those of a fitted run's parents whose networks its predictions use."""
        return run.parents

    def training_step(self, run: Run) -> Step:
        """The method's training step on a fresh network, for fits and for time estimates."""
        raise NotImplementedError

    def fit(self, run: Run) -> State:
        """Learn what `predict` needs, and return it as a dictionary of tensors: the run's state.

        Parameters
        ----------
        run
            The run being fitted. Learn from `run.train`, `run.validation` and `run.parents`.
        """
        return {}

    def predict(self, run: Run, split: Split) -> Tensor:
        """Return N×C class probabilities, for the split's N rows and C classes.

        Parameters
        ----------
        run
            The fitted run. `run.state` is what `fit` returned.
        split
            The rows to predict, without their labels or the name of their set.
        """
        raise InputError(f"{self.name} needs a method predict(self, run, split).")

    def predict_logits(self, run: Run, split: Split) -> Tensor:
        """Return N×C logits. Define this only for scores that need logits, such as energy.

        Parameters
        ----------
        run
            The fitted run.
        split
            The rows to predict, without their labels.
        """
        raise NotImplementedError

    def predict_samples(self, run: Run, split: Split) -> Iterator[Tensor]:
        """Yield each sample's N×C probabilities. Only scores such as mutual information need this.

        Parameters
        ----------
        run
            The fitted run.
        split
            The rows to predict, without their labels.
        """
        raise NotImplementedError

    def samples_by_rows(self, run: Run, split: Split) -> Iterator[Tensor]:
        """Yield probabilities as samples × rows × classes, a few rows at a time.

        Define this where all samples of all rows would not fit in memory.
        """
        raise NotImplementedError

    def predict_log_probs(self, run: Run, split: Split) -> Tensor | None:
        """Return the logarithms of `predict`'s probabilities, or `None` to do without them.

        This optional hook is called only if a probability is too small for float64. Its result is
        then used for the NLL and to rank the rows.

        Parameters
        ----------
        run
            The fitted run.
        split
            The rows to predict, without their labels.
        """
        return None

    @classmethod
    def speaks_for(cls, hook: str, other: str) -> bool:
        """Whether `hook` is defined, and no subclass has since changed `other` without it."""
        first = next(kind for kind in cls.__mro__ if {hook, other} & vars(kind).keys())
        return hook in vars(first) and first is not Method

    @classmethod
    def offers(cls, hook: str) -> bool:
        return getattr(cls, hook, None) is not getattr(Method, hook, None)


def require_trainable(method: Method, data: DataSpec) -> None:
    if model_named(data.default_model).is_fine_tuned:
        raise InputError(
            f"{method.name} cannot work with a pretrained language model. "
            f"On {data.name}, use map, de, temperature, la or la_star."
        )
