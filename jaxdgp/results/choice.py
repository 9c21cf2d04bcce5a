"""``choice.json`` and ``candidates.csv``: what `jaxdgp choose` measured, and what it picked."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.config.attacks import BEST, BEST_VIEWS, BEST_WEIGHTS
from jaxdgp.errors import InputError
from jaxdgp.results.metrics import EPSILON, FOUND, leakage
from jaxdgp.results.run import RunResults
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.storage import files, formats
from jaxdgp.storage.tables import write_csv

FILE, FINAL, MODEL = "choice.json", "final", "model.onnx"
# It is measured like the others and never picked, since it ignores its input.
YARDSTICK = "majority"
# Of the members, the share that an attacker finds by guessing, at 1% false positives.
CHANCE, USUAL_LIMIT = 0.01, 0.05
# A candidate whose score varies much is never shown to be beaten, however poor it is.
FAR_BEHIND = 0.03
# The kinds of access that a choice allows for, from the least.
ATTACKERS = {BEST: "outputs", BEST_VIEWS: "views", BEST_WEIGHTS: "weights"}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Measured:
    """One candidate's figures.

    Attributes:
      baseline: whether it is a plain baseline, and no network.
      values: by metric: accuracies at the sites left out, and leakage over its fleet.
      few_records: whether its leakage rests on too few records to trust.
      gap: its score less that of the best within the limit.
      beaten_by: the candidates within the limit that are shown to score higher.
    """

    name: str
    method: str
    setting: str
    baseline: bool
    values: Mapping[str, Estimate]
    few_records: bool
    gap: Estimate | None = None
    beaten_by: Sequence[str] = ()

    @property
    def attacker(self) -> str:
        """Of those that were measured, the one who finds most."""
        found = {name: self.values.get(leakage("iid", name, FOUND.statistic)) for name in ATTACKERS}
        shares = {name: each.value for name, each in found.items() if each}
        return max(shares, key=shares.__getitem__)

    @property
    def found(self) -> Estimate:
        return self.values[leakage("iid", self.attacker, FOUND.statistic)]

    @property
    def is_private(self) -> bool:
        return EPSILON in self.values

    def standing(self, limit: float | None) -> str:
        """Its leakage is ``above`` the limit, ``shown`` to be within it, or ``unproven``."""
        if limit is None:
            return "shown"
        found = self.found
        if max(found.value, CHANCE) > limit:
            return "above"
        is_shown = found.high is not None and found.high <= limit and not self.few_records
        return "shown" if is_shown else "unproven"


@dataclasses.dataclass(frozen=True, kw_only=True)
class ChoiceResults:
    """All that the model card says, but for the final run's own results.

    Attributes:
      family: of the metric that was chosen by, such as ``accuracy``.
      candidates: simplest first.
      left_out: why a candidate was not measured, by its name.
      best: the highest score within the limit. Like ``chosen``, None if nothing is within it.
      sites: the rows scored at each.
      fleet_rows: about how many rows a model of a fleet trained on.
      beats_yardstick: whether the chosen one is shown to score higher than always guessing.
      expected: its score at a new site, less the luck of the pick, with the range of one site.
      reliability: its stated chances and how often they came true, at the sites left out.
      groups: its figures by ``attribute=value``.
      every_site: those that it trains on, if some are ``unscored``.
      unscored: why a site was not left out, by its name.
      taken: the keys that the exported model has from its stand-ins.
      inputs: those of the exported model.
      digests: its digest, by its name.
    """

    title: str
    label: str
    class_names: Sequence[str]
    family: str
    limit: float | None
    sites: Mapping[str, int]
    seeds: int
    fleet: int
    fleet_rows: int
    candidates: Sequence[Measured]
    left_out: Mapping[str, str]
    best: str | None = None
    chosen: str | None = None
    beats_yardstick: bool = False
    expected: Estimate | None = None
    reliability: Sequence[Sequence[float]] = ()
    groups: Mapping[str, Mapping[str, Estimate]] = dataclasses.field(default_factory=dict)
    every_site: Sequence[str] = ()
    unscored: Mapping[str, str] = dataclasses.field(default_factory=dict)
    taken: Mapping[str, float] = dataclasses.field(default_factory=dict)
    inputs: Sequence[str] = ()
    digests: Mapping[str, str] = dataclasses.field(default_factory=dict)

    @property
    def metric(self) -> str:
        return f"{self.family}/ood"

    def is_level(self, candidate: Measured) -> bool:
        """Whether no other is shown to beat it, and it is not far behind the best."""
        best, own = (each.values[self.metric].value for each in (self[self.best], candidate))
        return not candidate.beaten_by and best - own <= FAR_BEHIND

    def __getitem__(self, name: str | None) -> Measured:
        return next(each for each in self.candidates if each.name == name)


def write_choice(folder: files.Path, choice: ChoiceResults) -> None:
    rows = [
        [each.name, metric, *estimate, each.name == choice.chosen]
        for each in choice.candidates
        for metric, estimate in each.values.items()
    ]
    header = ("candidate", "metric", "mean", "ci_low", "ci_high", "chosen")
    write_csv(folder / "candidates.csv", header, rows)
    formats.write_record(folder / FILE, {"status": "finished", **dataclasses.asdict(choice)})


def mark_running(folder: files.Path, **asked: Any) -> None:
    """``asked`` has the fields that a command which continues the folder takes over."""
    formats.write_record(folder / FILE, {"status": "running", **asked})


def read_choice(folder: files.Path) -> ChoiceResults:
    record = formats.read_record(folder / FILE)
    if record.get("status") != "finished":
        raise InputError(f"{folder} has no choice yet. Run the `jaxdgp choose` that made it again.")
    try:
        candidates = [_measured(each) for each in record["candidates"]]
        groups = {name: _estimates(each) for name, each in record.get("groups", {}).items()}
        changes = {
            "candidates": candidates,
            "expected": _estimate(record["expected"]),
            "groups": groups,
        }
        return ChoiceResults(**_fields(ChoiceResults, record | changes))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{folder / FILE} is damaged ({error!r}). Run the command that made it again."
        ) from error


def final_run(folder: files.Path, choice: ChoiceResults) -> RunResults | None:
    return None if choice.chosen is None else RunResults(folder / FINAL)


def _measured(stored: Mapping[str, Any]) -> Measured:
    changes = {"values": _estimates(stored["values"]), "gap": _estimate(stored["gap"])}
    return Measured(**_fields(Measured, {**stored, **changes}))


def _estimates(stored: Mapping[str, Sequence[float]]) -> dict[str, Estimate]:
    return {name: Estimate(*each) for name, each in stored.items()}


def _estimate(stored: Sequence[float] | None) -> Estimate | None:
    return None if stored is None else Estimate(*stored)


def _fields(kind: type, stored: Mapping[str, Any]) -> dict[str, Any]:
    return {f.name: stored[f.name] for f in dataclasses.fields(kind) if f.name in stored}
