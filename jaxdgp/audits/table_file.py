"""Reads predictions from a table."""

import re
from collections.abc import Sequence

import numpy as np

from jaxdgp.audits.audit_input import AuditInput
from jaxdgp.errors import InputError, some
from jaxdgp.evaluation.columns import MOST_NUMBERS
from jaxdgp.evaluation.predictions import COLUMNS
from jaxdgp.storage import files
from jaxdgp.tables.read import read_table
from jaxdgp.tables.table import Table, fold


def read_table_file(
    path: files.PathLike, attributes: Sequence[str], classes: tuple[str, ...] | None
) -> AuditInput:
    table = read_table(path, expect=("label", "member", "logit_0", "prob_0"))
    notes = list(table.notes)
    sources = {name: [found] for name in COLUMNS if (found := table.find(name))}
    arrays = {name: table.text(name) for name in sources}
    sources["member"] = [table.column("member")]
    kind, scores = _score_columns(table)
    if table.find("label") or not (several := _family(table, "label")):
        sources["labels"] = [table.column("label")]
        arrays["labels"] = table.text("label")
        scores, classes = _order(table, scores, classes, arrays["labels"])
    else:
        scores, classes = _order(table, scores, classes, None)
        sources["labels"] = _label_columns(table, several, scores)
        arrays["labels"] = np.stack([table.flags(name) for name in sources["labels"]], axis=1)
    sources[kind] = list(scores.values())
    arrays["member"] = table.flags("member")
    arrays[kind] = np.empty((len(table), len(scores)))
    for index, name in enumerate(sources[kind]):
        arrays[kind][:, index] = table.numbers(name)

    named = [name for name in map(table.column, attributes) if fold(name) != "domain"]
    used = {*named, *(name for names in sources.values() for name in names)}
    if unused := [name for name in table.columns if name not in used]:
        notes.append(unused_note(unused))
    # Only the line numbers outlive this call: the text of a million rows is large.
    lines, file = table.lines, table.path

    def locate(row: int, name: str, column: int | None) -> str:
        names = sources[name]
        cell = f"column '{names[column or 0]}'"
        if column is None and len(names) > 1:
            cell = f"columns '{names[0]}' to '{names[-1]}'"
        return f"line {lines[row]}, {cell} of {file}"

    # A metric's name must not depend on how a header was capitalised.
    spelt = {table.column(name): name.strip() for name in attributes}
    return AuditInput(
        arrays=arrays,
        attributes={spelt[name]: _attribute(table, name) for name in named},
        classes=classes,
        labels_are_names=True,
        locate=locate,
        notes=notes,
    )


def unused_note(names: Sequence[str]) -> str:
    listed = some((f"'{name}'" for name in names), 12)
    return (
        f"Not used: {listed}. A patient belongs in 'group', a site in 'domain', and "
        "`--attribute` attacks any other column."
    )


def _family(table: Table, prefix: str) -> dict[str, str]:
    """The columns ``prefix_SUFFIX`` by suffix; numbered ones in the order of their numbers."""
    pattern = re.compile(
        rf"{prefix}s?(?:(?:\s*_\s*|\s+|(?=[0-9]))(.+))?", re.IGNORECASE | re.DOTALL
    )
    found: dict[str, str] = {}
    for name in table.columns:
        if match := pattern.fullmatch(name):
            suffix = match[1] or ""
            suffix = str(int(suffix)) if re.fullmatch(r"[0-9]{1,9}", suffix) else suffix
            if found.setdefault(suffix, name) != name:
                raise InputError(
                    f"'{found[suffix]}' and '{name}' of {table.path} name one class. Rename one."
                )
    if _numbered(found):
        return dict(sorted(found.items(), key=lambda item: int(item[0])))
    return found


def _numbered(columns: dict[str, str]) -> bool:
    return all(re.fullmatch(r"[0-9]{1,9}", suffix) for suffix in columns)


def _score_columns(table: Table) -> tuple[str, dict[str, str]]:
    for kind in ("logit", "prob"):
        columns = _family(table, kind)
        if len(columns) > 1:
            columns.pop("", None)
        if columns:
            return f"{kind}s", columns
    raise InputError(
        f"{table.path} has no scores. Name their columns logit_0, logit_1, ... or prob_0, prob_1, "
        f"... or prob_CLASS. Its columns are: {', '.join(table.columns[:40])}."
    )


def _order(
    table: Table, scores: dict[str, str], classes: tuple[str, ...] | None, labels: np.ndarray | None
) -> tuple[dict[str, str], tuple[str, ...] | None]:
    """The score columns in the order of the classes, and the names of those."""
    if len(scores) == 1:
        return scores, _two_classes(table, *next(iter(scores.items())), classes, labels)
    positions = list(scores) == [str(index) for index in range(len(scores))]
    if _numbered(scores) and not positions:
        numbers = list(map(int, scores))
        # Classes may be numbered from 1, or sparsely. A gap that no label fills is a lost column.
        lost = sorted(set(range(numbers[0], min(numbers[-1], 10**6))) - set(numbers))
        if len(lost) == 1 and len(numbers) > 2 and classes is None:
            raise InputError(
                f"The score columns of {table.path} skip number {lost[0]}. Add that column or, if "
                "there is no such class, list the classes: --classes=A,B."
            )
    if classes is None:
        return scores, None if positions else tuple(scores)
    by_name = {fold(suffix): suffix for suffix in scores}
    if not positions and sorted(map(fold, classes)) == sorted(by_name):
        return {name: scores[by_name[fold(name)]] for name in classes}, classes
    if not _numbered(scores):
        raise InputError(
            f"--classes lists {', '.join(classes)}, but the score columns of {table.path} are for "
            f"{', '.join(scores)}. Leave --classes out."
        )
    return scores, classes


def _two_classes(
    table: Table,
    suffix: str,
    column: str,
    classes: tuple[str, ...] | None,
    labels: np.ndarray | None,
) -> tuple[str, ...] | None:
    """The negative and the positive class of a single score column."""
    if not suffix or suffix.isdigit() or labels is None:
        return classes
    names = classes or tuple(np.unique(labels).tolist())
    named = [name for name in names if fold(name) == fold(suffix)]
    if named and len(names) == 2:
        return (next(name for name in names if name != named[0]), named[0])
    if named and len(names) > 2:
        raise InputError(
            f"{table.path} has one score column, '{column}', but {len(names)} classes: "
            f"{', '.join(map(repr, names[:10]))}. Give a score column for each class."
        )
    return classes


def _label_columns(table: Table, labels: dict[str, str], scores: dict[str, str]) -> list[str]:
    by_name = {fold(suffix): name for suffix, name in labels.items()}
    if len(labels) == len(scores) == 1:
        return list(labels.values())
    if sorted(by_name) != sorted(map(fold, scores)):
        raise InputError(
            f"{table.path} needs a column 'label' or, for a multi-label model, a label column for "
            f"each score column. It has {', '.join(list(labels.values())[:20])} beside "
            f"{', '.join(list(scores.values())[:20])}."
        )
    return [by_name[fold(suffix)] for suffix in scores]


def _attribute(table: Table, name: str) -> np.ndarray:
    """Numbers if the column is a measurement, else the text as typed."""
    text = table.text(name)
    if not table.is_numeric(name):
        return text
    text = np.where(table.missing(name), "", text)
    many = len(np.unique(text[text != ""])) > MOST_NUMBERS
    return table.numbers(name, blanks=True) if many else text
