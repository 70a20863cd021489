"""Profiles: TOML files that say which data, settings, variants and experiments a study has."""

from __future__ import annotations

import copy
import dataclasses
import functools
import tomllib
from pathlib import Path
from typing import Annotated, Any

from repro.core.errors import InputError, unknown
from repro.core.files import read_toml
from repro.core.settings import Between, as_list, coerce, setting_types
from repro.data.catalog import DATASETS, DataSpec
from repro.data.dataset import PROFILE_ENTRIES, dataset_named
from repro.methods import REGISTRY
from repro.runs.profiles.priority import Stage
from repro.runs.profiles.sweeps import matching, swept
from repro.runs.project import import_files, import_from_environment

FOLDER = Path(__file__).parent
BUILT_IN = ("quick", "published", "paper", "evidence")
DEFAULT_VARIANT = "default"
MAX_SEEDS = 10_000
MAX_PROFILE_BYTES = 2**20

Table = dict[str, Any]
_DATASET_LEVEL = ("data", "reduced", "experiments", "seed_limits", "variants", "all")


def run_name(method: str, variant: str) -> str:
    """A run's name: `method` for the default variant, and otherwise `method/variant`."""
    return method if variant == DEFAULT_VARIANT else f"{method}/{variant}"


def parse_seeds(seeds: object) -> tuple[int, ...]:
    """Seeds from a list, one number, or text such as `7,8`, `[7, 8]` or `published,7`."""
    items: list[object] = []
    for item in as_list(seeds[: MAX_SEEDS + 1] if isinstance(seeds, range) else seeds):
        items += load_profile("published").seeds if str(item).lower() == "published" else [item]
    for item in items:
        if str(item).startswith("+"):
            raise InputError(
                f"To add a seed to the published ones, write published,{str(item)[1:]}."
            )
    if not 0 < len(items) <= MAX_SEEDS:
        raise InputError(f"Give from 1 to {MAX_SEEDS:,} seeds, for example 7,8.")
    parsed = tuple(coerce("A seed", item, Annotated[int, Between(0, 2**32 - 1)]) for item in items)
    if len(set(parsed)) < len(parsed):
        repeated = next(seed for seed in parsed if parsed.count(seed) > 1)
        raise InputError(f"Seed {repeated} is given twice, and would count twice. Give it once.")
    return parsed


@dataclasses.dataclass(frozen=True)
class Profile:
    """A profile's tables, merged with those of the profile it extends."""

    name: str
    tables: Table

    @property
    def is_built_in(self) -> bool:
        return self.name in BUILT_IN

    @property
    def seeds(self) -> tuple[int, ...]:
        return parse_seeds(self.tables.get("seeds", []))

    @property
    def datasets(self) -> tuple[str, ...]:
        return tuple(str(name).lower() for name in as_list(self.tables.get("datasets", [])))

    @property
    def on_request(self) -> tuple[str, ...]:
        """Data sets that a study has only if it names them, or names an experiment of theirs."""
        return tuple(str(name).lower() for name in as_list(self.tables.get("on_request", [])))

    @property
    def claim_files(self) -> list[Path]:
        return list(self.tables.get("claims", []))

    @property
    def priority(self) -> list[Stage]:
        """The stages of the priority list, which says which runs to compute first."""
        tables = self.tables.get("priority", [])
        if not isinstance(tables, list):
            raise InputError("Write each stage of the priority list under a line [[priority]].")
        for table in tables:
            check_names("entry of a priority", table, setting_types(Stage))
        return [Stage(**table) for table in tables]

    def section(self, dataset: str) -> Table:
        if (recipe := _recipe(dataset)) is not None:
            return _merged(recipe, self.tables.get(dataset, {}))
        if dataset not in (*self.datasets, *self.on_request):
            raise InputError(
                f"The profile {self.name} has no {dataset}, only {', '.join(self.datasets)}. "
                "The profiles published and paper have every data set."
            )
        return dict(self.tables.get(dataset, {}))

    def data(self, dataset: str, changes: Table | None = None) -> DataSpec:
        values = self.section(dataset).get("data", {}) | (changes or {})
        check_names("data setting", values, set(setting_types(DataSpec)) - {"name"})
        return DataSpec(dataset, **values)

    def variants(self, dataset: str, method: str) -> dict[str, Table]:
        shared, own = (part.get("variants", {}) for part in (self.tables, self.section(dataset)))
        return {DEFAULT_VARIANT: {}, **swept(_merged(shared.get(method, {}), own.get(method, {})))}

    def runs(self, dataset: str, experiment: Table) -> list[str]:
        """The names of an experiment's runs, with each pattern such as `la/all-*` spelt out."""
        return [
            each
            for run in map(str, as_list(experiment["runs"]))
            for each in (
                matching(run, self.variants(dataset, run.partition("/")[0]))
                if "*" in run
                else [run]
            )
        ]

    def experiments(self, dataset: str) -> dict[str, Table]:
        """This data set's experiments: each has `runs`, and may have `eval_sets` and `metrics`."""
        return {
            name: table
            for name, table in self.section(dataset).get("experiments", {}).items()
            if table.get("runs")
        }


def _recipe(name: str) -> Table | None:
    """The profile table that a data set brings, with its network as every method's default."""
    dataset = dataset_named(name)
    if dataset.recipe is None:
        return None
    return _merged({"all": {"model": dataset.model}}, dict(dataset.recipe))


def check_names(kind: str, given: Any, known: Any) -> None:
    if not isinstance(given, dict):
        raise InputError(f"Each {kind} belongs in a table of its own, and {given!r} is not one.")
    for name in given:
        if name not in known:
            raise unknown(kind, name, known)


def _merged(base: Table, changes: Table) -> Table:
    merged = dict(base)
    for name, value in changes.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(name), dict)
        merged[name] = _merged(merged[name], value) if both_tables else value
    return merged


def _lower_case_keys(value: Any) -> Any:
    if isinstance(value, dict):
        return {name.strip().lower(): _lower_case_keys(item) for name, item in value.items()}
    return list(map(_lower_case_keys, value)) if isinstance(value, list) else value


@functools.cache
def _built_in(path: Path) -> Table:
    """A built-in profile's tables. They are UTF-8, so no command has to import a decoder."""
    return tomllib.loads(path.read_text("utf-8"))


def _read(name: str, beside: Path, seen: tuple[Path, ...]) -> Table:
    built_in = name.strip().lower() in BUILT_IN
    path = FOLDER / f"{name.strip().lower()}.toml" if built_in else beside / Path(name).expanduser()
    if not path.is_file():
        if Path(name).suffix:
            raise InputError(f"There is no profile file {path.absolute()}. Check the path.")
        raise unknown("profile", name, BUILT_IN)
    if path.resolve() in seen:
        raise InputError(f"The profile {path} extends itself. Remove an `extends`.")
    if path.stat().st_size > MAX_PROFILE_BYTES:
        raise InputError(f"{path} is larger than 1 MB, so it is not a profile.")
    tables = _built_in(path) if built_in else _lower_case_keys(read_toml(path))
    base: Table = {}
    if "extends" in tables:
        base = _read(str(tables["extends"]), path.parent, (*seen, path.resolve()))
    import_files(_files(tables, "imports", path))
    tables = _respelt(tables)
    check_names(f"entry of {path.name}", tables, [*PROFILE_ENTRIES, *DATASETS])
    claims = dict.fromkeys([*base.get("claims", []), *_files(tables, "claims", path)])
    return _merged(_without_overridden(base, tables), tables | {"claims": list(claims)})


def _files(tables: Table, entry: str, profile: Path) -> list[Path]:
    """The files that an entry of a profile lists, resolved from the profile's folder."""
    names = tables.get(entry, [])
    names = names if isinstance(names, list) else [names]
    if not all(isinstance(name, str) for name in names):
        raise InputError(f'In {profile.name}, {entry} lists files, like {entry} = ["mine"].')
    return [(profile.parent / Path(name).expanduser()).resolve() for name in names]


def _respelt(tables: Table) -> Table:
    """The tables with capitals restored in the names of a user's methods and settings.

    Keys are read in any case, and so arrive in lower case.
    """
    names = {name for kind in REGISTRY.values() for name in (kind.name, *kind.__dataclass_fields__)}
    spellings = {name.lower(): name for name in names if name.lower() not in names}

    def respelt(value: Any) -> Any:
        if not isinstance(value, dict):
            return value
        return {spellings.get(name, name): respelt(item) for name, item in value.items()}

    return dict(respelt(tables)) if spellings else tables


def _without_overridden(base: Table, changes: Table) -> Table:
    """`base` without the narrow settings that would hide the extending file's broad ones."""

    def table(parent: Any, *names: str) -> Table:
        for name in names:
            parent = parent.get(name) if isinstance(parent, dict) else None
        return parent if isinstance(parent, dict) else {}

    base = copy.deepcopy(base)
    for dataset in DATASETS:
        for method in REGISTRY:
            for name in table(changes, dataset, "all"):
                table(base, dataset, method).pop(name, None)
            for variant in table(changes, "variants", method):
                for name in table(changes, "variants", method, variant):
                    table(base, dataset, "variants", method, variant).pop(name, None)
    return base


def load_profile(name: str | Path) -> Profile:
    """Read and check `quick`, `published`, `paper`, `evidence`, or the TOML file at a path."""
    import_from_environment()
    tables = _read(str(name), Path(), ())
    is_built_in = str(name).strip().lower() in BUILT_IN
    profile = Profile(str(name).strip().lower() if is_built_in else Path(name).name, tables)
    if not profile.datasets or "seeds" not in tables:
        raise InputError(f'{name} needs `seeds` and `datasets`, or a line like extends = "quick".')
    further = [name for name in DATASETS if name in tables and DATASETS[name].recipe]
    for dataset in (*profile.datasets, *profile.on_request, *further):
        check_names(f"entry of [{dataset}]", tables.get(dataset, {}), [*_DATASET_LEVEL, *REGISTRY])
        section = profile.section(dataset)
        for entry, table in section.items():
            if entry != "reduced" and not isinstance(table, dict):
                raise InputError(f"{dataset}.{entry} must be a table, like [{dataset}.{entry}].")
            if entry in REGISTRY:
                check_names(f"setting of {entry}", table, setting_types(REGISTRY[entry]))
        for part in (tables, section):
            check_names("method with variants", part.get("variants", {}), REGISTRY)
            for method, variants in part.get("variants", {}).items():
                check_names(f"variant of {method}", variants, variants)
                for variant in variants.values():
                    check_names(f"variant of {method}", variant, variant)
        for experiment in section.get("experiments", {}).values():
            check_names("entry of an experiment", experiment, ("runs", "eval_sets", "metrics"))
    for stage in profile.priority:
        stage.check()
    return profile


@functools.cache
def built_in_runs() -> frozenset[str]:
    """Every `method/variant` of a built-in profile."""
    return frozenset(
        run_name(method, variant)
        for profile in map(load_profile, BUILT_IN)
        for dataset in profile.datasets
        for method in REGISTRY
        for variant in profile.variants(dataset, method)
    )
