"""From a profile, a variant and overrides to specs.

Later sources win: a method's defaults, the profile, the variant, overrides, a call's own settings.
Within a source, a method's own name beats `all`. A setting that a method lacks goes to the nearest
run it builds on that has it.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from repro.core.errors import InputError, unknown
from repro.core.settings import setting_types
from repro.data.catalog import DataSpec
from repro.methods import REGISTRY, Method, method_named
from repro.methods.spec import Spec
from repro.models import find_model, model_named
from repro.runs.profiles import Profile, Table

MAX_DEPTH = 20


class Setting(NamedTuple):
    """A setting's value for `target`: a method, `all`, `data`, or if empty the method at hand."""

    target: str
    name: str
    value: Any


def flatten(values: Mapping[str, Any]) -> list[Setting]:
    """A list of settings from `{"map.epochs": 3}` or `{"map": {"epochs": 3}}`, with `all` first."""
    settings = []
    for key, value in values.items():
        if isinstance(value, Mapping):
            settings += flatten({f"{key}.{name}": item for name, item in value.items()})
        else:
            target, _, name = str(key).strip().rpartition(".")
            settings.append(Setting(target, name, value))
    return sorted(settings, key=lambda setting: setting.target != "all")


def unreached(settings: list[Setting], specs: list[Spec]) -> list[Setting]:
    """The settings that apply to none of the specs, nor to any run that they build on."""
    runs = {ancestor.method: ancestor for spec in specs for ancestor in spec.lineage()}.values()
    names = {name for run in runs for name in run.settings}
    return [
        setting
        for setting in settings
        if setting.target not in ("data", *(run.method.name for run in runs))
        and not (setting.target == "all" and setting.name in names)
    ]


def parse_overrides(overrides: object) -> dict[str, Any]:
    """Overrides from a mapping, or from text: JSON, YAML, or `map.epochs=3, la.link=mc`."""
    parsed = overrides
    if isinstance(overrides, str):
        import yaml

        if re.match(r"\s*[\w.]+\s*=", overrides):
            pairs = re.split(r"[,;\s]+(?=[\w.]+\s*=)", overrides.strip())
            return {k.strip(): v.strip() for k, _, v in (pair.partition("=") for pair in pairs)}
        try:
            parsed = yaml.safe_load(overrides)
        except yaml.YAMLError:
            parsed = overrides
    if parsed is not None and not isinstance(parsed, Mapping):
        raise InputError(f'Overrides look like {{"map.epochs": 3}}, not {overrides!r}.')
    return dict(parsed or {})


_built_in_methods: dict[tuple[type[Method], str], Method] = {}


def _made(kind: type[Method], values: Table) -> Method:
    """A method with these settings, cached if built in: a study checks each hundreds of times."""
    if not kind.is_built_in():
        return kind(**values)
    if (kind, text := repr(values)) not in _built_in_methods:
        _built_in_methods[kind, text] = kind(**values)
    return _built_in_methods[kind, text]


def _refuse_training_of_given_weights(
    spec: Spec, given: set[tuple[str, str]], settings: list[Setting]
) -> None:
    """Refuse a training setting for a network that comes with its weights.

    `given` holds every setting's target and name, and `settings` those of the call itself.
    """
    root = next(spec.lineage())
    if not root.keeps_given_weights:
        return
    of_others = {name for each in spec.lineage() if each.parents for name in each.settings}
    for name in sorted(root.settings.keys() - {"model", "dropout"}):
        is_for_any = ("", name) in given or any(s[:2] == ("all", name) for s in settings)
        if (root.method.name, name) in given or (is_for_any and name not in of_others):
            raise InputError(
                f"{root.model.name} comes trained, so {root.method.name}.{name} would have no "
                "effect. Leave it out, or register the network without weights to train it."
            )


class Resolver:
    """Makes the specs of one data set under one profile and one set of overrides."""

    def __init__(self, profile: Profile, dataset: str, overrides: Mapping[str, Any]) -> None:
        self.profile, self.dataset = profile, dataset
        self.section = profile.section(dataset)
        self.overrides = flatten(overrides)
        self._variants: dict[str, dict[str, Table]] = {}
        self._datas: dict[str, DataSpec] = {}
        self._specs: dict[tuple[object, ...], Spec] = {}
        self.data = self._data(self.overrides)
        for setting in [*flatten({"all": self.section.get("all", {})}), *self.overrides]:
            self._check_override(setting)

    def specs(
        self, method: str, variant: str, seeds: tuple[int, ...], settings: Table
    ) -> list[Spec]:
        """Checked specs: one per seed, or only one if seeds are pooled or the network is given."""
        specs = self.resolved(method, variant, seeds, settings)
        for setting in flatten(self.variant(method, variant)):
            self._check_used(setting, specs[0])
        for setting in flatten(settings):
            self._check_used(setting, specs[0])
        for spec in {ancestor.method: ancestor for ancestor in specs[0].lineage()}.values():
            spec.method.check(spec.data)
            spec.method.check_parents([parent.method for parent in spec.parents])
            spec.method.check_network(spec.model, spec.data)
            if spec.model.is_shared and spec.method.changes_its_network(spec.data):
                raise InputError(
                    f"{spec.model.name} is used in place, and {spec.method.name} would change it. "
                    "Register a function that builds the network anew."
                )
        root = next(specs[0].lineage())
        return specs[:1] if root.keeps_given_weights else specs

    def resolved(
        self, method: str, variant: str, seeds: tuple[int, ...], settings: Table
    ) -> list[Spec]:
        """The specs of a method's variant on these seeds, without checking that they can run."""
        kind = method_named(method)
        own = self.variant(method, variant)
        given = [*flatten(own), *self.overrides, *flatten(settings)]
        data = self._data(given)
        instance, passed_on = self._instance(kind, given)
        return [
            self._spec(one, seed, data, passed_on, seeds) for seed, one in instance.for_seeds(seeds)
        ]

    def check_heeded(self, spec: Spec, variant: str, settings: Table) -> None:
        """Refuse a setting that the run would ignore, such as one that a child fixes itself."""
        own = self.variant(spec.method.name, variant)
        given = {(s.target, s.name) for s in [*flatten(own), *self.overrides, *flatten(settings)]}
        _refuse_training_of_given_weights(spec, given, flatten(settings))
        for child in {ancestor.method: ancestor for ancestor in spec.lineage()}.values():
            for link in child.method.parents(child.seed):
                for name in link.settings:
                    is_its_own = name in child.settings
                    if (link.method, name) in given or (("", name) in given and not is_its_own):
                        instead = f" Set {child.method.name}.{name} instead." if is_its_own else ""
                        raise InputError(
                            f"{child.method.name} sets {link.method}.{name} itself, and would "
                            f"ignore yours.{instead}"
                        )

    def variant(self, method: str, name: str) -> Table:
        """The settings of a variant, whose name may be written in any case."""
        if method not in self._variants:
            self._variants[method] = self.profile.variants(self.dataset, method)
        variants = self._variants[method]
        if name in variants:
            return variants[name]
        if (found := next((v for v in variants if v.lower() == name.lower()), None)) is None:
            raise unknown(f"variant of {method}", name, variants)
        return variants[found]

    def _data(self, given: list[Setting]) -> DataSpec:
        changes = {setting.name: setting.value for setting in given if setting.target == "data"}
        if (name := repr(changes)) not in self._datas or not self._datas[name].dataset.is_built_in:
            self._datas[name] = self.profile.data(self.dataset, changes)
        return self._datas[name]

    def _instance(self, kind: type[Method], given: list[Setting]) -> tuple[Method, list[Setting]]:
        fields = setting_types(kind)
        values = {k: v for k, v in self.section.get("all", {}).items() if k in fields}
        if self._keeps_its_model(kind):
            values.pop("model", None)
        values |= self.section.get(kind.name, {})
        passed_on = []
        for setting in given:
            is_mine = setting.target in ("", kind.name)
            if setting.name in fields and (is_mine or setting.target == "all"):
                values[setting.name] = setting.value
            if not is_mine:
                passed_on.append(setting)
            elif setting.name not in fields:
                passed_on.append(setting._replace(target=""))
        return _made(kind, values), passed_on

    def _keeps_its_model(self, kind: type[Method]) -> bool:
        """Whether a user's method names a network that fits the data, and so beats a profile's."""
        owner = next((each for each in kind.__mro__ if "model" in vars(each)), Method)
        if owner.__module__.startswith("repro.methods."):
            return False
        try:
            model_named(str(vars(owner)["model"])).check(self.data)
        except InputError:
            return not find_model(vars(owner)["model"])
        return True

    def _spec(
        self,
        method: Method,
        seed: int,
        data: DataSpec,
        given: list[Setting],
        study_seeds: tuple[int, ...] = (),
        depth: int = 0,
    ) -> Spec:
        if depth > MAX_DEPTH:
            raise InputError(f"{method.name} builds on itself. Check its `parents`.")
        parents = []
        for link in method.parents(seed):
            parent, rest = self._instance(method_named(link.method), given + flatten(link.settings))
            parent_seed = seed if link.seed is None else link.seed
            if link.seed is None and study_seeds and parent.pools_seeds():
                ((parent_seed, parent),) = parent.for_seeds(study_seeds)
            parents.append(self._spec(parent, parent_seed, data, rest, study_seeds, depth + 1))
        identity = method, id(data), seed, tuple(parents)
        if method.is_built_in() and (known := self._specs.get(identity)):
            return known
        spec = Spec(method, data, seed, tuple(parents))
        if not (method.is_built_in() and find_model(spec.architecture[0]) and spec.is_built_in):
            return spec  # a user's code may be defined again at any time
        return self._specs.setdefault(identity, spec)

    def _check_used(self, setting: Setting, spec: Spec) -> None:
        if setting.target == "data":
            return
        lineage = list(spec.lineage())
        if setting.target not in ("", "all"):
            by_name = {ancestor.method.name: ancestor for ancestor in lineage}
            if setting.target not in by_name:
                raise unknown(f"run that {spec.method.name} builds on", setting.target, by_name)
            lineage = list(by_name[setting.target].lineage())
        known = {name for ancestor in lineage for name in ancestor.settings}
        if setting.name not in known:
            raise unknown(f"setting of {lineage[-1].method.name}", setting.name, known)

    def _check_override(self, setting: Setting) -> None:
        if not setting.target:
            raise InputError(
                f"An override names its method: write map.{setting.name}, say, or "
                f"all.{setting.name} for every method that has the setting."
            )
        if setting.target == "all":
            known = {name for kind in REGISTRY.values() for name in setting_types(kind)}
            if setting.name not in known:
                raise unknown("setting", setting.name, known)
        elif setting.target != "data":
            method, rest = self._instance(method_named(setting.target), [setting])
            self._check_used(setting, self._spec(method, 0, self.data, rest))
