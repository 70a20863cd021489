"""Which methods an audit tries, and the matched temperature of each."""

from __future__ import annotations

from typing import Any

from repro.core.errors import InputError
from repro.core.settings import as_list
from repro.data.load import load_split
from repro.methods.base import Method
from repro.models.head import NoHead
from repro.posterior.curvature import MAX_FULL_PARAMETERS
from repro.runs.plan import Request
from repro.runs.predictions import opened
from repro.runs.profiles import DEFAULT_VARIANT
from repro.runs.result import Result
from repro.runs.study import Study

ALWAYS = ("map", "temperature", "class_biases")
_NAMED_CONTROLS = {
    "la": "temperature/matched_la",
    "la_star": "temperature/matched",
    "leverage": "temperature/matched_leverage",
    "mc_dropout": "temperature/matched_mc_dropout",
}


def requests_of(study: Study, run: str, **settings: Any) -> list[Request]:
    return study.requests_for(study.datasets[0], run, (0,), [], settings)


def run_names(methods: object) -> list[str]:
    """The names in an audit's `methods`, less those that it always scores."""
    given = as_list([methods] if isinstance(methods, type) else methods)
    names = (m.name if isinstance(m, type) and issubclass(m, Method) else str(m) for m in given)
    return [name for name in dict.fromkeys(names) if name not in ALWAYS]


def with_control(study: Study, run: str) -> list[Request]:
    """The requests for a run and then for its matched temperature, which a temperature lacks."""
    method, _, variant = run.partition("/")
    (request,) = requests_of(study, run)
    if len(request.spec.networks) > 1:
        raise InputError(f"An audit has one network, and {run} needs several.")
    if method in ALWAYS:
        return [request]
    if run in _NAMED_CONTROLS:
        return [request, *requests_of(study, _NAMED_CONTROLS[run])]
    own = study.resolver(study.datasets[0]).variant(method, variant or DEFAULT_VARIANT)
    settings = {name if "." in name else f"{method}.{name}": value for name, value in own.items()}
    (control,) = requests_of(study, "temperature", target=method, **settings)
    return [request, control._replace(variant=f"matched_{run.replace('/', '_')}")]


def possible_methods(plain: Result) -> tuple[list[str], str]:
    """The default methods that the network allows, and why any last-layer method is left out."""
    data, model = plain.spec.data, plain.spec.model
    dropout = ["mc_dropout"] if model.own_dropout(data) else []
    try:
        model.check_head(data)
        with opened(plain, data.test) as run:
            for part in (data.validation, *plain.sets, data.train):
                run.features(load_split(data, part, run.device))
    except NoHead as error:
        return dropout, str(error)
    if (size := model.head_size(data) or 0) > MAX_FULL_PARAMETERS:
        return ["la", "leverage", *dropout], (
            f"The last layer has {size:,} parameters, too many for LA*'s full Hessian (the limit "
            f"is {MAX_FULL_PARAMETERS:,}), so only Kronecker Laplace was tried."
        )
    return ["la", "la_star", "leverage", *dropout], ""
