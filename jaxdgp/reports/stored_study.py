"""What a report reads from a study's folder."""

import csv
import dataclasses
import functools
import io
import json
from collections.abc import Mapping
from typing import Any

from jaxdgp.errors import InputError
from jaxdgp.reports.estimate import Estimate
from jaxdgp.reports.grid import Arm, Grid, Seeds, estimates_of, seeds_of
from jaxdgp.reports.render import text
from jaxdgp.reports.stored import StoredRun
from jaxdgp.results.metrics import over_targets
from jaxdgp.results.rows import MEAN_TARGET, TARGET_ORACLE, ResultRow, read_results, read_summary
from jaxdgp.storage import files
from jaxdgp.tables.write import unguard

BASELINE = "erm"


@dataclasses.dataclass(frozen=True, eq=False)
class Finished:
    """A run with results: its entry in ``study.json``, its arm, and its own estimates."""

    entry: Mapping[str, Any]
    arm: Arm
    values: Mapping[str, Estimate]
    stored: StoredRun


@dataclasses.dataclass(frozen=True, eq=False)
class StoredStudy:
    """A study's folder, after its runs were gathered."""

    folder: files.Path

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        return files.read_record(self.folder / "study.json")

    @functools.cached_property
    def config(self) -> dict[str, Any]:
        path = self.folder / "config.json"
        return files.read_json(path) if path.exists() else {}

    @functools.cached_property
    def standings(self) -> list[dict[str, str]]:
        return _read_rows(self.folder / "runs.csv")

    @functools.cached_property
    def choices(self) -> list[dict[str, str]]:
        """The trial that each search selected. Empty for a study without a search."""
        searched = any(entry.get("trial") is not None for entry in self.record["runs"])
        return _read_rows(self.folder / "selected.csv") if searched else []

    @property
    def is_oracle(self) -> bool:
        return self.record["selection"] == TARGET_ORACLE

    @property
    def in_turn(self) -> bool:
        """Whether it leaves each domain out in turn."""
        return any(entry.get("target") is not None for entry in self.record["runs"])

    @functools.cached_property
    def target_count(self) -> int:
        """How many runs make one seed's mean over targets: 1 unless it leaves each out in turn."""
        return len({entry.get("target") for entry in self.record["runs"]})

    @functools.cached_property
    def finished(self) -> list[Finished]:
        """Every run with results, whether or not a search selected it."""
        rows: dict[str, list[ResultRow]] = {}
        for row in read_results(self.folder / "results.csv"):
            rows.setdefault(row.run, []).append(row)
        found = []
        for entry in self.record["runs"]:
            if own := rows.get(entry["name"]):
                variant = f",{entry['variant']}".removesuffix(f",trial={entry.get('trial')}")[1:]
                arm = Arm(entry["method"], variant, own[0].target)
                stored = StoredRun(self.folder / "runs" / entry["name"])
                found.append(Finished(entry, arm, estimates_of(own), stored))
        return found

    @functools.cached_property
    def selected(self) -> list[Finished]:
        """The runs behind ``summary.csv``."""
        chosen = {choice["run"] for choice in self.choices}
        return [run for run in self.finished if not chosen or run.entry["name"] in chosen]

    def runs_of(self, arm: Arm) -> list[Finished]:
        """An arm's selected runs; of a mean over targets, those of every target."""
        return [run for run in self.selected if arm in (run.arm, _mean_arm(run.arm))]

    @functools.cached_property
    def grid(self) -> Grid:
        summary = Grid.of_summary(read_summary(self.folder / "summary.csv"))
        seeds = seeds_of((run.arm, run.entry["seed"], run.values) for run in self.selected)
        if self.in_turn:
            seeds |= self._means_over_targets(seeds)
        return summary.with_seeds(seeds)

    def _means_over_targets(self, seeds: Seeds) -> Seeds:
        values: dict[tuple[Arm, str, int], list[Estimate]] = {}
        for arm, metrics in seeds.items():
            for metric, each in metrics.items():
                for seed, estimate in each.items():
                    values.setdefault((_mean_arm(arm), metric, seed), []).append(estimate)
        means: Seeds = {}
        for (arm, metric, seed), found in values.items():
            if len(found) == self.target_count:
                # The runs share rows. The mean of their bounds is wide enough whatever that does.
                columns = zip(*((each.value, *each.span()) for each in found), strict=True)
                mean = Estimate(*(over_targets(metric, column) for column in columns))
                means.setdefault(arm, {}).setdefault(metric, {})[seed] = mean
        return means

    @functools.cached_property
    def leagues(self) -> list[Grid]:
        """The headline arms, grouped by their data. Only arms of one group can be rivals."""
        grid = self.grid.headline
        groups: dict[str, list[Arm]] = {}
        for arm in grid.arms:
            data = {
                json.dumps(item)
                for run in self.runs_of(arm)
                for item in self.set_by_variant(run).items()
                if item[0].startswith("data.")
            }
            groups.setdefault(repr(sorted(data)), []).append(arm)
        return [grid.only(arms) for arms in groups.values()]

    def set_by_variant(self, run: Finished) -> dict[str, Any]:
        """The overrides of a run that all trials of its search share."""
        return self._shared_overrides[run.arm]

    def describe_trial(self, run: Finished) -> str:
        """The values that a search drew for a run."""
        values = (
            f"{key.rpartition('.')[2]} {f'{value:.3g}' if isinstance(value, float) else value}"
            for key, value in run.entry["overrides"].items()
            if key not in self.set_by_variant(run)
        )
        return text.without_paths(", ".join(values))

    @functools.cached_property
    def _shared_overrides(self) -> dict[Arm, dict[str, Any]]:
        shared: dict[Arm, dict[str, Any]] = {}
        for run in self.finished:
            own = run.entry["overrides"]
            shared[run.arm] = {k: v for k, v in shared.get(run.arm, own).items() if own.get(k) == v}
        return shared

    def baseline_of(self, arm: Arm) -> Arm | None:
        """ERM in the arm's setting, or else in as much of it as applies to ERM."""
        league = next(league for league in self.leagues if arm in league.estimates)
        parts = {"", *arm.setting.split(",")}
        fitting = [
            other
            for other in league.arms
            if other.method == BASELINE != arm.method and set(other.setting.split(",")) <= parts
        ]
        return max(fitting, key=lambda other: len(other.setting), default=None)


def _mean_arm(arm: Arm) -> Arm:
    return Arm(arm.method, arm.setting, MEAN_TARGET)


def _read_rows(path: files.Path) -> list[dict[str, str]]:
    try:
        rows = csv.DictReader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))
        return [{key: unguard(value) for key, value in row.items()} for row in rows]
    except (OSError, UnicodeDecodeError, csv.Error) as error:
        raise InputError(f"Cannot read {path}: {error}. Run `jaxdgp report` on it.") from error
