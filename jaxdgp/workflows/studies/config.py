"""Builds, loads and checks a study's config."""

import ast
import contextlib
import logging
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.files import built_in_configs, load_config_file
from jaxdgp.config.given import flatten, given_keys, remembered, with_given
from jaxdgp.config.overrides import apply_overrides, unknown_key
from jaxdgp.config.run import get_config
from jaxdgp.config.values import convert
from jaxdgp.errors import InputError, unknown
from jaxdgp.results.margins import Margins
from jaxdgp.workflows.studies import per_method
from jaxdgp.workflows.studies.checks import check_fleet, check_margins, check_search
from jaxdgp.workflows.studies.selection import SOURCE_VALIDATION

_LOG = logging.getLogger(__name__)

PAPER_METHODS = ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match", "hybrid")
# Tuples whose items hold commas, so that plain text is one item.
_ASSIGNMENTS = ("sweep", "search.space", "search.default_space")


def _defaults() -> ConfigDict:
    config = ConfigDict()
    config.name = "study"
    # The run config that is asked for the settings of a method which `per_method` lacks.
    config.base = ""
    config.methods = PAPER_METHODS
    # While `methods` equals this, nobody asked for them by name, and those that cannot use the
    # data are left out.
    config.default_methods = ()
    config.seeds = (0, 1, 2)
    # So many models a method, on halves of one pool, in place of the seeds.
    config.fleet = 0
    # So many points along each fleet model's training are attacked too.
    config.snapshots = 0
    # Limits on the share of members found. Each method's most accurate point within each is picked.
    config.budgets = (0.02, 0.05)
    config.variants = ()
    config.sweep = ()
    config.leave_one_out = False
    config.search = {"trials": 0, "seed": 0, "space": (), "fixed": (), "attack_all": False}
    # Ranges that suit this study's model, in place of the methods' own. Idle without a search.
    config.search.default_space = ()
    config.selection = SOURCE_VALIDATION
    # The folder of a finished search, whose selected values the runs take.
    config.tuned_by = ""
    config.margins = Margins()._asdict()
    config.run = ConfigDict()
    config.per_method = ConfigDict()
    return config


def study_config(base: str, methods: Sequence[str] | None = None) -> ConfigDict:
    """A study's config with every default, for an experiment file to adjust.

    Args:
      base: the run config, as ``jaxdgp train --config`` takes it. What it sets for all methods
        goes under ``run``, and what it sets for one under ``per_method``.
      methods: by default the paper's seven, less those that cannot use the data; or the config's
        own, if it is a single method's.
    """
    run = get_config(base)
    stem = base.removesuffix(f":{run.method.name}")
    config = _defaults()
    config.name, config.base = run.name, stem if per_method.gives(stem, run.method.name) else base
    config.run = per_method.shared_section(get_config(config.base))
    if base.endswith(".json") and run.data.seed == run.seed:
        # A stored config has the default filled in. Each seed is to draw its own split.
        config.run.data.seed = None
    if methods is not None:
        config.methods = tuple(methods)
    elif all(per_method.gives(base, method) for method in ("erm", "irm")):
        config.default_methods = PAPER_METHODS
    else:
        config.methods = (run.method.name,)
    config = _completed(config, {})
    # The other methods get a section too, so that stock absl flags can add and adjust them.
    for method in set(registry.built_in("method")) - set(config.per_method):
        with contextlib.suppress(InputError):
            settings = per_method.own_settings(config.base, method)
            config.per_method[method] = per_method.to_section(settings, config.run)
    given = {f"run.{key}" for key in given_keys(get_config(config.base))}
    if stem not in built_in_configs("configs"):
        for method in config.per_method:
            own = get_config(f"{stem}:{method}") if per_method.gives(stem, method) else run
            given |= {f"per_method.{method}.{key}" for key in given_keys(own)}
    return with_given(config, given if methods is None else {*given, "methods"})


def get_study_config(name: str, overrides: Mapping[str, Any] | None = None) -> ConfigDict:
    """A study's config, to adjust and pass to `jaxdgp.run_study`.

    Args:
      name: as ``jaxdgp study --config`` takes it: an experiment's name, ``"path/file.py:ARG"``
        with a study's or a run's config, or ``"STUDY/config.json"``.
      overrides: dotted keys to set, such as ``{"seeds": (0,), "run.train.epochs": 5}``.
    """
    stem, _, argument = str(name).partition(":")
    if stem in built_in_configs("configs") and argument in registry.built_in("method"):
        raise InputError(
            f"A study takes its methods as a list: --config={stem} --config.methods={argument}."
        )
    config = load_config_file("experiments", str(name))
    if "method" in config and "methods" not in config:
        config = study_config(str(name))
    overrides = overrides or {}
    # Under `variants`, a key changes the one value that holds them all.
    given = given_keys(config) | {"variants" if k.startswith("variants.") else k for k in overrides}
    config = _completed(config, overrides)
    if config.tuned_by:
        own = [k for k in overrides if k.startswith(("run.", "per_method.")) and ".data." not in k]
        if pinned := {key.removeprefix("run.") for key in own}:
            config.search.fixed = tuple(sorted({*config.search.fixed, *pinned}))
            given.add("search.fixed")
    return with_given(config, given)


def resolve_study(config: ConfigDict, stored: Mapping[str, Any] | None = None) -> ConfigDict:
    """A checked copy that holds only what is in use, as ``config.json`` stores it.

    Args:
      stored: the config of a folder that it continues, for the keys that it does not set.
    """
    if not isinstance(config, ConfigDict):
        raise InputError(f"Expected a config, not {config!r}. Use jaxdgp.get_study_config().")
    values = flatten(config)
    if stored and "run" in config:
        values = remembered(with_given(_completed(values, {}), given_keys(config)), stored)
    config = _completed(values, {})
    config.per_method = {
        name: per_method.to_section(flatten(config.per_method[name]))
        for name in map(registry.short_name, config.methods)
    }
    check_search(config, _defaults())
    check_margins(config.margins)
    check_fleet(config)
    return config


def _completed(given: ConfigDict | Mapping[str, Any], overrides: Mapping[str, Any]) -> ConfigDict:
    """A copy of ``given`` with every key present, of its own type, and overridden."""
    run, own, variants, rest = _sort(flatten(given))
    if not run:
        raise InputError(
            "This is not a study's config: it has no `run` section. "
            "Start from jaxdgp.get_study_config() or jaxdgp.extend.study_config()."
        )
    config = _defaults()
    with per_method.blaming("run"):
        config.run = per_method.shared_section({**run, "method.name": "erm"})
    _set_study_keys(config, rest, variants)

    new_run, new_own, variants, rest = _sort(overrides)
    apply_overrides(config, {f"run.{key}": value for key, value in new_run.items()})
    _set_study_keys(config, rest, variants)
    if "methods" in rest and "default_methods" not in rest:
        config.default_methods = ()

    methods = _by_short_name(config.methods)
    for name in new_own:
        if name not in methods:
            raise InputError(
                f"per_method.{name} would have no effect: the study's methods are "
                f"{', '.join(methods)}. Add it to --config.methods."
            )
    for name in {**methods, **own}:
        settings = per_method.given_settings(own.get(name, {}))
        method = methods.get(name) or settings.get("method.name") or name
        if "method.name" not in settings:
            settings = per_method.own_settings(config.base, method) | settings
        settings["method.name"] = method
        if name not in methods:
            is_section = isinstance(given, ConfigDict)
            config.per_method[name] = (
                given["per_method"][name] if is_section else per_method.to_section(settings)
            )
            continue
        settings = _overridden(name, settings, new_own.get(name, {}), new_run)
        settings = per_method.checked(config.run, settings)
        config.per_method[name] = per_method.to_section(settings, config.run)
    return config


def _sort(values: Mapping[str, Any]) -> tuple[dict[str, Any], ...]:
    """Dotted keys by what they set: ``run``, each method, each variant, and the study itself."""
    run, rest = {}, {}
    named: dict[str, dict[str, Any]] = {"per_method": {}, "variants": {}}
    for key, value in values.items():
        section, _, inner = key.partition(".")
        name, _, leaf = inner.partition(".")
        if section == "run" and inner:
            per_method.refuse_study_key(inner, "run")
            if name == "method":
                raise InputError(
                    f"{key} cannot be set: each method has its own options. "
                    f"Use per_method.NAME.{inner}, or --sweep={inner}=VALUE for all that have it."
                )
            run[inner] = value
        elif section in named and leaf:
            named[section].setdefault(name, {})[leaf] = value
        elif section in ("seed", "method"):
            per_method.refuse_study_key("method.name" if key == "method" else key, "a study")
            raise InputError(f"A study has no {key}. Use per_method.NAME.{key}.")
        else:
            rest[key] = value
    return run, named["per_method"], named["variants"], rest


def _set_study_keys(
    config: ConfigDict, values: Mapping[str, Any], variants: Mapping[str, Mapping[str, Any]]
) -> None:
    known = flatten(_defaults())
    for key, value in values.items():
        if key == "variants":
            config.variants = _variants(value)
            continue
        if key.startswith("per_method"):
            raise InputError(f"{key} is not a key. Write per_method.NAME.KEY=VALUE.")
        if key not in known:
            raise unknown_key(key, config)
        if key in _ASSIGNMENTS and isinstance(value, str) and not value.startswith(("(", "[")):
            value = (value,) if value else ()
        if flatten(apply_overrides(config, {key: value}))[key] is None:
            raise InputError(f"{key} cannot be None.")
    by_name = {variant["name"]: variant for variant in config.variants}
    for name, changes in variants.items():
        by_name[name] = {**by_name.get(name, {}), **changes, "name": name}
    for variant in by_name.values():
        if "methods" in variant:
            only = convert("A variant's methods", variant["methods"], tuple) or ()
            variant["methods"] = tuple(map(registry.short_name, only))
    config.variants = tuple(by_name.values())
    if not config.seeds:
        raise InputError("A study needs at least one seed, as in --config.seeds=0,1,2.")
    _refuse_repeats("seeds", config.seeds)


def _variants(value: Any) -> tuple[dict[str, Any], ...]:
    if isinstance(value, str):
        with contextlib.suppress(ValueError, SyntaxError):
            value = ast.literal_eval(value or "()")
    if not isinstance(value, tuple | list) or not all(
        isinstance(each, Mapping | ConfigDict) and isinstance(each.get("name"), str)
        for each in value
    ):
        raise InputError(
            "variants takes a tuple of dicts with a name, such as "
            "({'name': 'short', 'train.epochs': 5},), or --config.variants.short.train.epochs=5."
        )
    _refuse_repeats("variants", [each["name"] for each in value])
    return tuple(flatten(each) for each in value)


def _refuse_repeats(key: str, values: Sequence[Any]) -> None:
    for value, count in Counter(values).items():
        if count > 1:
            raise InputError(f"{key} holds '{value}' more than once. Give each once.")


def _by_short_name(methods: Sequence[str]) -> dict[str, str]:
    if not methods:
        raise InputError("A study needs at least one method, as in --config.methods=erm,irm.")
    built_in = registry.built_in("method")
    for method in methods:
        if not registry.is_users(method) and method not in built_in:
            raise unknown("method", method, built_in)
        if registry.is_users(method) and registry.short_name(method) in built_in:
            raise InputError(f"The method {method} has a built-in's name. Rename its file.")
    _refuse_repeats("methods", [registry.short_name(method) for method in methods])
    return {registry.short_name(method): method for method in methods}


def _overridden(
    name: str, settings: dict[str, Any], changes: Mapping[str, Any], shared: Mapping[str, Any]
) -> dict[str, Any]:
    """One method's settings after the user's ``changes``. ``shared`` are those made to ``run``."""
    for key in changes:
        per_method.refuse_study_key(key, f"per_method.{name}")
    lengths = {"train.epochs", "train.steps"}
    for key in settings.keys() - changes.keys():
        if key in lengths and lengths & changes.keys():
            del settings[key]
        elif key in shared or (key in lengths and lengths & shared.keys()):
            _LOG.warning(
                "%s keeps its own %s of %s. To change it, set per_method.%s.%s.",
                *(name, key, settings[key], name, key),
            )
    return settings | {key: "None" if value is None else value for key, value in changes.items()}
