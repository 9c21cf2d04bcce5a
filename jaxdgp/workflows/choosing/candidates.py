"""The candidates that suit a user's data, and the configs that measure and train them."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from ml_collections import ConfigDict

from jaxdgp import registry
from jaxdgp.config.run import get_config, resolve
from jaxdgp.config.values import convert
from jaxdgp.data.checks import NO_TARGET
from jaxdgp.data.datasets.custom import has_images
from jaxdgp.data.load import domain_names, load_dataset
from jaxdgp.errors import InputError, require_range
from jaxdgp.results.choice import YARDSTICK
from jaxdgp.results.record import show
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.workflows.studies.config import get_study_config

# Simplest first, and a guarantee before a penalty.
_ORDER = (YARDSTICK, "logistic", "forest", "boosting", "erm", "dp_sgd", "coral", "mixup")
_TREES = ("forest", "boosting")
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
      candidates: simplest first.
      left_out: why a candidate cannot use the data, by its name.
    """

    base: str
    run: Mapping[str, Any]
    study: Mapping[str, Any]
    sites: tuple[str, ...]
    candidates: tuple[PlannedCandidate, ...] = ()
    left_out: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def fleet(self) -> int:
        return convert("fleet", self.study.get("fleet", _FLEET), int) or 0

    @property
    def _all_sites(self) -> dict[str, Any]:
        return {"data.sources": self.sites, "data.targets": (NO_TARGET,)}

    def sites_config(self) -> ConfigDict:
        """The study that leaves each site out. Leakage is not its business."""
        own = {"seeds": self.study.get("seeds", _SEEDS), "leave_one_out": True}
        return self._study(own, {"attacks.steps": 0, "attacks.reference_models": 0})

    def leakage_config(self) -> ConfigDict:
        """The study of fleets, which train on all sites as the final model will."""
        run = {"attacks.steps": 0, **self.run, "attacks.reference_models": 0}
        return self._study({"fleet": self.fleet}, run | self._all_sites)

    def final_config(self, candidate: PlannedCandidate) -> ConfigDict:
        references = self.run.get("attacks.reference_models", self.fleet)
        return self.run_config(
            candidate, {**self._all_sites, "attacks.reference_models": references}
        )

    def run_config(self, candidate: PlannedCandidate, changes: Mapping[str, Any]) -> ConfigDict:
        keys = {**self.run, **self.own_keys(candidate.method), **candidate.overrides, **changes}
        return resolve(get_config(f"{self.base}:{candidate.method}", keys))

    def own_keys(self, method: str) -> dict[str, Any]:
        """What the user set under ``per_method`` for one method."""
        prefix = f"per_method.{registry.short_name(method)}."
        return {k.removeprefix(prefix): v for k, v in self.study.items() if k.startswith(prefix)}

    def _study(self, own: Mapping[str, Any], run: Mapping[str, Any]) -> ConfigDict:
        plain = tuple(each.method for each in self.candidates if not each.setting)
        variants = [{"name": "", "methods": plain}] + [
            {"name": each.setting, "methods": (each.method,), **each.overrides}
            for each in self.candidates
            if each.setting
        ]
        keys = {key: value for key, value in self.study.items() if key not in ("seeds", "fleet")}
        keys |= {f"run.{key}": value for key, value in {**self.run, **run}.items()}
        methods = tuple(dict.fromkeys(each.method for each in self.candidates))
        return get_study_config(self.base, keys | {**own, "methods": methods, "variants": variants})


def make_plan(overrides: Mapping[str, Any]) -> ChoicePlan:
    """Reads the data, and finds which candidates can use it.

    Args:
      overrides: a run's keys, with or without ``run.`` before them, and some of a study's.
    """
    run, study = _sort(overrides)
    data = get_config("custom", {k: v for k, v in run.items() if k.startswith("data.")}).data
    images = has_images(data)
    sites = tuple(data.sources) or domain_names(data)
    if len(sites) < 2:
        raise InputError(
            f"The data has one site, '{sites[0]}', and choosing leaves each out in turn. Name "
            "another --domain, or train one model: `jaxdgp train --config.data.targets=none`."
        )
    base = "custom_frozen" if images and "model.name" not in run else "custom"
    plan = ChoicePlan(base, run, study, sites)
    # Each model's references are the other pairs, and LiRA needs a spread among them.
    require_range("fleet", plan.fleet, 6)
    named = convert("methods", study.get("methods"), tuple)
    usual = [method for method in _ORDER if not (images and method in _TREES)]
    if data.object or data.rotations:
        usual.append("perfect_match")
    methods = [m for m in _ORDER if m in (YARDSTICK, *(named or usual))]
    methods += [m for m in named or usual if m not in methods]
    if len(methods) < 2:
        raise InputError(f"{YARDSTICK} ignores its input, so it is no model to deploy. Add others.")
    fit, left_out = [], {}
    for candidate in (each for method in methods for each in _variants(plan, method)):
        config = plan.run_config(candidate, {"data.sources": sites[1:], "data.targets": sites[:1]})
        dataset = load_dataset(config.data)
        try:
            RunSetup(config, dataset)
        except InputError as error:
            asked_for = named or plan.own_keys(candidate.method) or candidate.method == "erm"
            if asked_for and candidate.setting != "swad":
                raise
            left_out[candidate.name] = str(error)
        else:
            fit.append(candidate)
    return dataclasses.replace(plan, candidates=tuple(fit), left_out=left_out)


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
    if method != "dp_sgd":
        yield PlannedCandidate(method)
        if method == "erm" and "train.average" not in given:
            yield PlannedCandidate(method, "swad", {"train.average": "swad"})
        return
    if "method.noise_multiplier" in given:
        raise InputError("`jaxdgp choose` needs DP-SGD's epsilon. Unset method.noise_multiplier.")
    asked = convert("method.epsilon", given.get("method.epsilon"), float)
    for epsilon in _EPSILONS if asked is None else (asked,):
        yield PlannedCandidate(method, f"epsilon={show(epsilon)}", {"method.epsilon": epsilon})
