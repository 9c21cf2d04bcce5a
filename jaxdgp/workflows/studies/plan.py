"""Turns a study's config into its list of runs."""

import dataclasses
import hashlib
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.defaults import section_defaults
from jaxdgp.config.given import flatten
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.config.run import resolve, respect
from jaxdgp.data.load import domain_names, load_dataset
from jaxdgp.errors import InputError
from jaxdgp.results.record import PlannedRun, Record
from jaxdgp.workflows.studies import per_method, search, variants
from jaxdgp.workflows.studies.selection import LEAVE_ONE_SOURCE_OUT
from jaxdgp.workflows.studies.tuning import Tuning

_LONGEST_VARIANT = 100


def run_config_of(config: ConfigDict, run: PlannedRun) -> ConfigDict:
    """The resolved config of one of a study's runs."""
    settings = flatten(config.per_method[run.method])
    own = per_method.combine(config.run, settings)
    with per_method.blaming(f"the run {run.name}"):
        apply_overrides(own, {**run.overrides, "seed": run.seed})
        return resolve(respect(own, {*settings, *run.overrides}))


def plan(config: ConfigDict) -> Record:
    """The runs of a resolved study config, by method."""
    variants.check_used(config)
    search.check_fixed(config)
    runs, notes = [], []
    for method in map(registry.short_name, config.methods):
        own = list(_runs_of(config, method))
        if config.methods == config.default_methods and (reason := _unfit(config, own)):
            notes.append(f"The method {method} is left out. {reason}")
        else:
            runs += own
    if config.tuned_by:
        tuning = Tuning(config.tuned_by, config.search.fixed, config.base)
        runs = [tuning.apply(run, run_config_of(config, run)) for run in runs]
        tuned = ", ".join(sorted(tuning.methods & {run.method for run in runs})) or "none"
        notes.append(f"Tuned by a search on the sources: {tuned}. `runs.csv` has the values.")
        if tuning.kept:
            notes.append(
                f"As this study sets them, and not tuned: {', '.join(sorted(tuning.kept))}."
            )
    if not config.leave_one_out and any(run.target for run in runs):
        notes.append("No target is named, so each domain is left out in turn.")
    if not runs:
        raise InputError(
            "No variant is for any of the study's methods, so there is nothing to run."
        )
    _refuse_equal_names(runs)
    return Record(
        name=config.name, selection=config.selection, runs=tuple(runs), notes=tuple(notes)
    )


def _unfit(config: ConfigDict, runs: Sequence[PlannedRun]) -> str | None:
    """Why a method refuses the data of one of its runs, if it does."""
    for run in runs:
        if run.seed == config.seeds[0] and not run.trial:
            own = run_config_of(config, run)
            spec, name = load_dataset(own.data).spec, own.method.name
            method = registry.load("method", name)
            if own.model.freeze == "backbone" and not getattr(method, "AUGMENTS", False):
                spec = spec.of_features(1)
            try:
                # With its default options, so that a user's bad value stays an error.
                method.build(section_defaults("method", name), spec)
            except InputError as error:
                return str(error)
    return None


def _runs_of(config: ConfigDict, method: str) -> Iterator[PlannedRun]:
    for setting, changes in variants.settings_of(config, method).items():
        start = _named(PlannedRun(name="", method=method, seed=config.seeds[0], setting=setting))
        start = dataclasses.replace(start, overrides=changes, fleet=config.fleet)
        trials = search.trials_of(config, method, changes)
        for target, roles in _targets(config, start).items():
            placed = dataclasses.replace(start, target=target, overrides=changes | roles)
            folds = _folds(config, placed) if len(trials) > 1 else {None: {}}
            seeds = config.seeds[:1] if config.fleet else config.seeds
            for seed, trial, held_out in itertools.product(seeds, trials, folds):
                overrides = changes | roles | trials[trial] | folds[held_out]
                yield _named(
                    dataclasses.replace(
                        placed, seed=seed, trial=trial, held_out=held_out, overrides=overrides
                    )
                )


def _roles(domains: Sequence[str], target: str) -> dict[str, Any]:
    others = tuple(domain for domain in domains if domain != target)
    return {"data.sources": others, "data.targets": (target,)}


def _require_roles(data: ConfigDict, purpose: str) -> None:
    if "sources" not in data or "targets" not in data:
        raise InputError(
            f"{purpose} sets data.sources and data.targets, which {data.name} does not take."
        )


def _targets(config: ConfigDict, run: PlannedRun) -> Mapping[str | None, dict[str, Any]]:
    """The overrides that leave each domain out, if the study asks for it or names no target."""
    data = run_config_of(config, run).data
    if not config.leave_one_out and data.get("targets") != ():
        return {None: {}}
    _require_roles(data, "leave_one_out")
    domains = _in_order({*data.sources, *data.targets} if data.sources else domain_names(data))
    if len(domains) < 2:
        raise InputError(f"Leaving a domain out needs two, and there is only '{domains[0]}'.")
    return {target: _roles(domains, target) for target in domains}


def _folds(config: ConfigDict, run: PlannedRun) -> Mapping[str | None, dict[str, Any]]:
    """The run itself and, if selection needs them, the overrides that hold each source out."""
    if config.selection != LEAVE_ONE_SOURCE_OUT:
        return {None: {}}
    data = run_config_of(config, run).data
    _require_roles(data, LEAVE_ONE_SOURCE_OUT)
    sources = data.sources or load_dataset(data).sources
    if len(sources) < 2:
        raise InputError(f"{LEAVE_ONE_SOURCE_OUT} needs two sources. Use source_validation.")
    return {None: {}, **{source: _roles(sources, source) for source in sources}}


def _in_order(names: Iterable[str]) -> list[str]:
    """Sorted, with numbers by value: 5 comes before 15."""
    return sorted(names, key=lambda name: (re.sub(r"\d+", lambda m: m[0].zfill(20), name), name))


def _named(run: PlannedRun) -> PlannedRun:
    """Names a run after what it is, so that its folder stays the same as the study grows."""
    variant = run.stored_variant
    readable = re.sub(r"[^A-Za-z0-9_.=+,-]+", "-", variant)[:_LONGEST_VARIANT]
    if readable != variant:
        readable += "-" + hashlib.sha256(variant.encode()).hexdigest()[:6]
    parts = (run.method, readable.replace(",", "-"), "fleet" if run.fleet else f"seed{run.seed}")
    return dataclasses.replace(run, name="-".join(part for part in parts if part))


def _refuse_equal_names(runs: Sequence[PlannedRun]) -> None:
    # Some file systems ignore case.
    seen: dict[str, PlannedRun] = {}
    for run in runs:
        other = seen.setdefault(run.name.lower(), run)
        if other is not run:
            raise InputError(
                f"The variants '{other.variant}' and '{run.variant}' would share the folder "
                f"{run.name}. Rename one."
            )


def in_working_order(runs: Sequence[PlannedRun], configs: Mapping[str, ConfigDict]) -> list[str]:
    """Run names by dataset and then by method, so that each dataset is made once.

    A method's trials stay side by side, where they can train together.
    """
    by_data: dict[str, list[str]] = {}
    for run in sorted(runs, key=lambda run: run.seed):
        data = json.dumps(flatten(configs[run.name].data), sort_keys=True)
        by_data.setdefault(data, []).append(run.name)
    return [name for names in by_data.values() for name in names]
