"""Seeded random trials from each method's search space."""

import contextlib
import hashlib
import math
from collections.abc import Collection, Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.given import flatten
from jaxdgp.config.run import picked_keys
from jaxdgp.errors import InputError, unknown
from jaxdgp.workflows.studies import per_method
from jaxdgp.workflows.studies.variants import assignments_for, parse_assignments, typed


def draw(key: str, distribution: Sequence[Any], seed: int, trial: int, own: Any = None) -> Any:
    """One key's value in one trial. ``own`` is its value in trial 0.

    It depends on nothing else, so more trials, keys or methods change no earlier value, and
    methods that search the same range try the same values.
    """
    digest = hashlib.sha256(f"{seed} {trial} {key}".encode()).digest()
    share = (int.from_bytes(digest[:8], "big") >> 11) / 2**53
    kind, *values = distribution
    if kind == "choice" and values:
        return values[int(share * len(values))]
    if kind == "times" and values:
        with contextlib.suppress(TypeError, ValueError):
            return float(f"{own * float(values[(trial - 1) % len(values)]):.3g}")
    try:
        low, high = map(float, values)
    except (TypeError, ValueError):
        low = high = math.nan
    if kind == "uniform" and -math.inf < low < high < math.inf:
        value = low + share * (high - low)
    elif kind == "log_uniform" and 0 < low < high < math.inf:
        value = low * (high / low) ** share
    else:
        raise InputError(
            f"The search space of {key} is {','.join(map(str, distribution))}. Give "
            "uniform,LOW,HIGH or log_uniform,LOW,HIGH (above 0) or choice,A,B; or, for a number, "
            "times,A,B."
        )
    # Few digits read well, and are the same on every machine.
    return min(max(float(f"{value:.3g}"), low), high)


def _space(config: ConfigDict, method: str) -> dict[str, Sequence[Any]]:
    own = flatten(config.per_method[method])
    module = registry.load("method", own["method.name"])
    space = dict(getattr(module, "search_space", dict)())
    # The study's default ranges suit its model, and say nothing of a method that has its own.
    for key in ("space",) if hasattr(module, "model") else ("default_space", "space"):
        given = assignments_for(parse_assignments(config.search[key], f"search.{key}"), method, own)
        if key == "space":
            picked = picked_keys(per_method.combine(config.run, own))
            space = {name: each for name, each in space.items() if name not in picked}
        space |= {name: each.values for name, each in given.items()}
    if not space and not hasattr(module, "model"):
        raise InputError(
            f"The method {method} has no search space. Define search_space() in its file, or "
            "set search.space, as in optim.learning_rate=log_uniform,0.001,0.03."
        )
    return space


def check_fixed(config: ConfigDict) -> None:
    """Refuses to fix a key that no method searches."""
    if config.search.trials:
        searched = sorted({key for method in config.per_method for key in _space(config, method)})
        for key in config.search.fixed:
            if key not in searched:
                raise unknown("key in search.fixed:", key, searched)


def trials_of(
    config: ConfigDict, method: str, varied: Collection[str]
) -> dict[int | None, dict[str, Any]]:
    """The overrides of each trial. Trial 0 has none; without a search, neither has trial None.

    The keys in ``varied``, which a variant sets, are not searched.
    """
    if not config.search.trials:
        return {None: {}}
    own, space = flatten(config.per_method[method]), _space(config, method)
    defaults = per_method.combine(config.run, own)
    given = flatten(defaults)
    keys = sorted(space.keys() - {*varied, *config.search.fixed})
    trials: dict[int | None, dict[str, Any]] = {0: {}}
    for trial in range(1, config.search.trials if keys else 1):
        values = {k: draw(k, space[k], config.search.seed, trial, given.get(k)) for k in keys}
        for key, value in values.items():
            if isinstance(value, float) and _is_whole(defaults, key):
                values[key] = round(value)
        with per_method.blaming("search.space"):
            trials[trial] = typed(config.run, own, values)
    return trials


def _is_whole(config: ConfigDict, key: str) -> bool:
    parent, _, leaf = key.rpartition(".")
    return bool(parent) and key in flatten(config) and config[parent].get_type(leaf) is int
