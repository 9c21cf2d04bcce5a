"""A study's named variants and sweeps, as the overrides that each method gets."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.given import flatten
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.config.values import split_values
from jaxdgp.errors import InputError, require_choice
from jaxdgp.results.record import join, part, show
from jaxdgp.workflows.studies import per_method


class Assignment(NamedTuple):
    """``KEY=V1,V2`` as typed. ``method`` is set if the key was ``per_method.METHOD.KEY``."""

    text: str
    method: str | None
    key: str
    values: tuple[str, ...]


def parse_assignments(texts: Sequence[str], place: str) -> list[Assignment]:
    """The items of ``sweep`` or of ``search.space``."""
    found: list[Assignment] = []
    for text in texts:
        key, _, rest = text.partition("=")
        key, method = key.strip().removeprefix("config.").removeprefix("run."), None
        if key.startswith("per_method."):
            method, _, key = key.removeprefix("per_method.").partition(".")
        if not key or not split_values(rest):
            raise InputError(f"{place} takes KEY=VALUE,VALUE and so on, not '{text}'.")
        per_method.refuse_study_key(
            {"seeds": "seed", "methods": "method.name"}.get(key, key), place
        )
        if any((each.method, each.key) == (method, key) for each in found):
            raise InputError(f"{place} has {key} twice. Give all of its values at once.")
        found.append(Assignment(text, method, key, tuple(split_values(rest))))
    return found


def add_sweeps(sweeps: Sequence[str], added: Sequence[str]) -> tuple[str, ...]:
    """A config's sweeps with those of the command line, which replace any of the same key."""
    both = (*parse_assignments(sweeps, "sweep"), *parse_assignments(added, "--sweep"))
    return tuple({(each.method, each.key): each.text for each in both}.values())


def applies(key: str, settings: Mapping[str, Any]) -> bool:
    """Whether a run key means anything to a method: an option does only to those that have it."""
    return not key.startswith("method.") or key in settings


def assignments_for(
    assignments: Sequence[Assignment], method: str, settings: Mapping[str, Any]
) -> dict[str, Assignment]:
    """By key, those that one method gets. Its own replace those for all methods."""
    shared = {a.key: a for a in assignments if a.method is None and applies(a.key, settings)}
    own = {a.key: a for a in assignments if a.method == method}
    return dict(sorted((shared | own).items()))


def _runs(variant: Mapping[str, Any], method: str) -> bool:
    return method in variant.get("methods", (method,))


def check_used(config: ConfigDict) -> None:
    """Refuses a variant's, a sweep's or a search's key that none of the study's methods has."""
    keys: list[tuple[str, str | None, str]] = []
    for variant in config.variants:
        for method in variant.get("methods", ()):
            require_choice("method", method, {**registry.built_in("method"), **config.per_method})
        if any(_runs(variant, method) for method in config.per_method):
            keys += [(f"the variant '{variant['name']}'", None, key) for key in variant]
    for place, texts in (("--sweep", config.sweep), ("search.space", config.search.space)):
        keys += [(place, each.method, each.key) for each in parse_assignments(texts, place)]
    options = {key for own in config.per_method.values() for key in flatten(own.method, "method.")}
    for place, method, key in keys:
        per_method.refuse_study_key(key, place)
        if method is not None and method not in config.per_method:
            raise InputError(f"{place} names {method}, which is not among the study's methods.")
        if key.startswith("method.") and key not in options:
            listed = ", ".join(sorted(options - {"method.name"})) or "none"
            raise InputError(f"In {place}: no method of the study has {key}. They have: {listed}.")


def typed(
    run: ConfigDict, settings: Mapping[str, Any], overrides: Mapping[str, Any]
) -> dict[str, Any]:
    """``overrides`` of one method's run, with each value in its key's type."""
    values = flatten(apply_overrides(per_method.combine(run, settings), overrides))
    return {key: values[key] for key in overrides}


def settings_of(config: ConfigDict, method: str) -> dict[str, dict[str, Any]]:
    """The name and the overrides of each variant and swept value that one method runs.

    A method runs once, under no name, for all values of an option that it lacks.
    """
    own = flatten(config.per_method[method])
    sweeps = assignments_for(parse_assignments(config.sweep, "--sweep"), method, own)
    found = {}
    for variant in config.variants or ({"name": ""},):
        if not _runs(variant, method):
            continue
        asked = {key: value for key, value in variant.items() if key not in ("name", "methods")}
        changes = {key: value for key, value in asked.items() if applies(key, own)}
        name = variant["name"] if changes or not asked else ""
        if both := changes.keys() & sweeps.keys():
            raise InputError(f"--sweep and the variant '{name}' both set {min(both)}. Keep one.")
        for values in itertools.product(*(each.values for each in sweeps.values())):
            with per_method.blaming(f"the variant '{name}'" if changes else "--sweep"):
                overrides = typed(config.run, own, changes | dict(zip(sweeps, values, strict=True)))
            found[join(name, *(part(key, show(overrides[key])) for key in sweeps))] = overrides
    return found
