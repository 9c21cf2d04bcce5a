"""The candidates that suit a user's data, and the configs that measure and train them."""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.overrides import apply_overrides
from jaxdgp.config.run import get_config, resolve
from jaxdgp.config.values import convert
from jaxdgp.data.checks import NO_TARGET
from jaxdgp.data.datasets.custom import has_images
from jaxdgp.data.load import domain_names, load_dataset
from jaxdgp.errors import InputError, require_range
from jaxdgp.results.choice import YARDSTICK
from jaxdgp.results.record import show
from jaxdgp.training.run_setup import RunSetup, is_rare
from jaxdgp.workflows.choosing.sites import Sites, sort_sites
from jaxdgp.workflows.studies.config import get_study_config

# Simplest first.
_ORDER = (YARDSTICK, "lda", "dp_lda", "logistic", "forest", "boosting", "erm", "dp_sgd", "coral")
_TREES, _PRIVATE = ("forest", "boosting"), ("dp_lda", "dp_sgd")
_EPSILONS = (8.0, 2.0)
_SEEDS, _FLEET = (0, 1, 2), 16
_STUDY_KEYS = ("methods", "seeds", "fleet", "margins", "per_method")
_OWN_KEYS = ("data.targets", "data.name", "leave_one_out", "variants", "sweep", "search")


class PlannedCandidate(NamedTuple):
    """A method, and the run keys of one of its variants. ``setting`` is that variant's name."""

    method: str
    setting: str = ""
    overrides: Mapping[str, Any] = {}

    @property
    def short_method(self) -> str:
        return registry.short_name(self.method)

    @property
    def name(self) -> str:
        return f"{self.short_method}:{self.setting}" if self.setting else self.short_method


@dataclasses.dataclass(frozen=True)
class ChoicePlan:
    """What is to be compared.

    Attributes:
      base: the name of the run config and of the study that all start from.
      run: the user's run keys.
      study: the user's study keys.
      family: of the metric to choose by.
      plain: run keys for the candidates that are not private.
      candidates: simplest first.
      left_out: why a candidate cannot use the data, by its name.
    """

    base: str
    run: Mapping[str, Any]
    study: Mapping[str, Any]
    sites: Sites
    family: str
    plain: Mapping[str, Any]
    candidates: tuple[PlannedCandidate, ...] = ()
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def fleet(self) -> int:
        return convert("fleet", self.study.get("fleet", _FLEET), int) or 0

    @property
    def on_every_site(self) -> dict[str, Any]:
        return _trained_on(self.sites.every)

    def study_configs(self, as_stored: bool) -> tuple[ConfigDict, ConfigDict]:
        """Of the two studies. ``as_stored`` leaves to their folders what is measured."""
        plan = self
        if not as_stored:
            plan = dataclasses.replace(self, run={"attacks.mean_rank": False, **self.run})
        return plan._sites_config(), plan._leakage_config(not as_stored)

    def _sites_config(self) -> ConfigDict:
        """The study that leaves each site out. Leakage is not its business."""
        own = {"seeds": self.study.get("seeds", _SEEDS), "leave_one_out": True}
        run: dict[str, Any] = {"attacks.steps": 0, "attacks.reference_models": 0}
        if self.sites.unscored:
            run["data.sources"] = self.sites.scored
        return self._study(own, run)

    def _leakage_config(self, handed_over: bool) -> ConfigDict:
        """The study of fleets. Whoever is handed the file has its weights, so they are attacked."""
        own: dict[str, Any] = {"fleet": self.fleet}
        run = {"attacks.steps": 0, **self.run, "attacks.reference_models": 0}
        if handed_over:
            run.setdefault("attacks.weights", True)
            # The last layer of trees holds nothing.
            trees = (each.method for each in self.candidates if each.method in (*_TREES, YARDSTICK))
            own |= {f"per_method.{method}.attacks.weights": False for method in trees}
        return self._study(own, run | _trained_on(self.sites.large))

    def run_config(self, candidate: PlannedCandidate, changes: Mapping[str, Any]) -> ConfigDict:
        keys = {**self.run, **self.own_keys(candidate.method), **self._overrides(candidate)}
        config = get_config(f"{self.base}:{candidate.method}", keys)
        return resolve(apply_overrides(config, changes))

    def own_keys(self, method: str) -> dict[str, Any]:
        """What the user set under ``per_method`` for one method."""
        prefix = f"per_method.{registry.short_name(method)}."
        return {k.removeprefix(prefix): v for k, v in self.study.items() if k.startswith(prefix)}

    def _overrides(self, candidate: PlannedCandidate) -> Mapping[str, Any]:
        return candidate.overrides if candidate.setting else self.plain

    def _study(self, own: Mapping[str, Any], run: Mapping[str, Any]) -> ConfigDict:
        variants: dict[str, dict[str, Any]] = {}
        for each in self.candidates:
            first = {"name": each.setting, "methods": (), **self._overrides(each)}
            variants.setdefault(each.setting, first)["methods"] += (each.method,)
        keys = {key: value for key, value in self.study.items() if key not in ("seeds", "fleet")}
        keys |= {f"run.{key}": value for key, value in {**self.run, **run}.items()}
        methods = tuple(dict.fromkeys(each.method for each in self.candidates))
        keys |= {**own, "methods": methods, "variants": list(variants.values())}
        return get_study_config(self.base, keys)


def _trained_on(sites: Sequence[str]) -> dict[str, Any]:
    return {"data.sources": tuple(sites), "data.targets": (NO_TARGET,)}


def make_plan(
    overrides: Mapping[str, Any], family: str | None = None, scored: Sequence[str] = ()
) -> ChoicePlan:
    """Reads the data, and finds which candidates can use it.

    Args:
      overrides: a run's keys, with or without ``run.`` before them, and some of a study's.
      family: by default accuracy, or AUC for a rare outcome.
      scored: the sites that the folder has begun to leave out, if it has set others aside.
    """
    run, study = _sort(overrides)
    data = get_config("custom", {k: v for k, v in run.items() if k.startswith("data.")}).data
    images = has_images(data)
    every = tuple(data.sources) or domain_names(data)
    if len(every) < 2:
        raise InputError(
            f"The data has one site, '{every[0]}', and choosing leaves each out in turn. Name "
            "another --domain, or train one model: `jaxdgp train --config.data.targets=none`."
        )
    base = "custom_frozen" if images and "model.name" not in run else "custom"
    whole = resolve(get_config(base, run | _trained_on(every)))
    rare = is_rare(load_dataset(whole.data), whole.train.rare_below)
    family = family or ("auc" if rare else "accuracy")
    sites = sort_sites(whole.data, rare or family == "auc", scored)
    # Whichever site is left out, the outcome counts as rare or it does not.
    plain = {"train.rare_below": 0.5 if rare else 0.0} if whole.train.rare_below else {}
    plan = ChoicePlan(base, run, study, sites, family, plain)
    # Each model's references are the other pairs, and LiRA needs a spread among them.
    require_range("fleet", plan.fleet, 6)
    named = convert("methods", study.get("methods"), tuple)
    usual = [method for method in _ORDER if method not in (_TREES if images else ("coral",))]
    if data.object or data.rotations:
        usual.append("perfect_match")
    methods = [m for m in _ORDER if m in (YARDSTICK, *(named or usual))]
    methods += [m for m in named or usual if m not in methods]
    if len(methods) < 2:
        raise InputError(f"{YARDSTICK} ignores its input, so it is no model to deploy. Add others.")
    fit, left_out = [], {}
    for candidate in (each for method in methods for each in _variants(plan, method)):
        roles = {"data.sources": sites.scored[1:], "data.targets": sites.scored[:1]}
        config = plan.run_config(candidate, roles)
        dataset = load_dataset(config.data)
        try:
            RunSetup(config, dataset)
        except InputError as error:
            if named or plan.own_keys(candidate.method) or candidate.method == "erm":
                raise
            left_out[candidate.name] = str(error)
        else:
            fit.append(candidate)
    return dataclasses.replace(plan, candidates=tuple(fit), left_out=left_out)


def study_key(key: str) -> str:
    """One of the command's keys, as a study has it."""
    return key if key.partition(".")[0] in (*_STUDY_KEYS, "run") else f"run.{key}"


def _sort(overrides: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    run: dict[str, Any] = {}
    study: dict[str, Any] = {}
    for given, value in overrides.items():
        key = given.removeprefix("run.")
        if any(key == own or key.startswith(f"{own}.") for own in _OWN_KEYS):
            raise InputError(f"`jaxdgp choose` sets {key} itself. To set it, use `jaxdgp study`.")
        if key == "seed":
            raise InputError("`jaxdgp choose` trains several seeds. Use --config.seeds=A,B,C.")
        if key.startswith("method."):
            raise InputError(f"Each method has its own options. Use per_method.NAME.{key}.")
        (study if key.partition(".")[0] in _STUDY_KEYS else run)[key] = value
    return run, study


def _variants(plan: ChoicePlan, method: str) -> Iterator[PlannedCandidate]:
    given = {**plan.run, **plan.own_keys(method)}
    if method not in _PRIVATE:
        yield PlannedCandidate(method)
        return
    if "method.noise_multiplier" in given:
        raise InputError("`jaxdgp choose` needs DP-SGD's epsilon. Unset method.noise_multiplier.")
    asked = convert("method.epsilon", given.get("method.epsilon"), float)
    for epsilon in _EPSILONS if asked is None else (asked,):
        yield PlannedCandidate(method, f"epsilon={show(epsilon)}", {"method.epsilon": epsilon})
