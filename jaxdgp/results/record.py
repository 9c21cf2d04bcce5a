"""``study.json``: the runs that a study consists of."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from jaxdgp.errors import InputError
from jaxdgp.storage import files, formats

FILE = "study.json"


def join(*parts: str) -> str:
    """A variant's name from its parts."""
    return ",".join(part for part in parts if part)


def show(value: Any) -> str:
    """A value in a name, the same however it was typed."""
    if isinstance(value, tuple | list):
        return "+".join(map(show, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def part(key: str, value: object) -> str:
    return "" if value is None else f"{key}={value}"


@dataclasses.dataclass(frozen=True, kw_only=True)
class PlannedRun:
    """One run of a study.

    Attributes:
      name: of its folder under ``runs``.
      method: the short name.
      setting: the named variant and the swept values.
      target: the domain left out, when the study leaves each out in turn.
      trial: its number in the search, if there is one.
      held_out: the source that it neither trains nor validates on, if it only serves selection.
      overrides: the run keys that all of these set.
      fleet: how many models it holds, if it is a fleet.
    """

    name: str
    method: str
    seed: int
    setting: str = ""
    target: str | None = None
    trial: int | None = None
    held_out: str | None = None
    overrides: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    fleet: int = 0

    @property
    def searched_variant(self) -> str:
        """The variant that all trials of one search share."""
        return join(self.setting, part("target", self.target))

    @property
    def variant(self) -> str:
        trial, held_out = part("trial", self.trial), part("held_out", self.held_out)
        return join(self.searched_variant, trial, held_out)

    @property
    def stored_variant(self) -> str:
        """The variant in its own folder. Trial 0 is the run of a study without a search."""
        return dataclasses.replace(self, trial=self.trial or None).variant

    def folder(self, study: files.Path) -> files.Path:
        return study / "runs" / self.name


@dataclasses.dataclass(frozen=True, kw_only=True)
class Record:
    """A study's runs, its selection rule, and sentences that its report must show."""

    name: str
    selection: str
    runs: tuple[PlannedRun, ...]
    notes: tuple[str, ...] = ()
    advice: str = ""

    @property
    def has_search(self) -> bool:
        return any(run.trial is not None for run in self.runs)

    def to_json(self) -> dict[str, Any]:
        runs = [{**dataclasses.asdict(run), "variant": run.variant} for run in self.runs]
        return {**vars(self), "runs": runs}

    @classmethod
    def from_json(cls, values: Mapping[str, Any]) -> "Record":
        fields = {field.name for field in dataclasses.fields(PlannedRun)}
        runs = [{key: run[key] for key in run if key in fields} for run in values["runs"]]
        return cls(
            name=values["name"],
            selection=values["selection"],
            runs=tuple(PlannedRun(**run) for run in runs),
            notes=tuple(values.get("notes", ())),
            advice=values.get("advice", ""),
        )


def write_record(folder: files.Path, record: Record) -> None:
    formats.write_record(folder / FILE, record.to_json())


def read_record(folder: files.Path) -> Record:
    try:
        return Record.from_json(formats.read_record(folder / FILE))
    except (KeyError, TypeError) as error:
        raise InputError(
            f"{folder / FILE} is damaged ({error!r}). Delete it and run the study again: "
            "finished runs are kept."
        ) from error


def data_by_setting(runs: Sequence[PlannedRun]) -> dict[tuple[str, str], dict[str, Any]]:
    """The ``data`` keys that all runs of a method and setting share."""
    shared: dict[tuple[str, str], dict[str, Any]] = {}
    for run in runs:
        own = {key: repr(value) for key, value in run.overrides.items() if key.startswith("data.")}
        so_far = shared.get((run.method, run.setting), own)
        shared[run.method, run.setting] = {k: v for k, v in so_far.items() if own.get(k) == v}
    return shared
