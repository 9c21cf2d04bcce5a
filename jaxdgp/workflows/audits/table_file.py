"""Reads predictions from a table."""

import re
from collections.abc import Sequence

import numpy as np

from jaxdgp.data.tables.read import read_table
from jaxdgp.data.tables.table import Table, fold
from jaxdgp.data.tabular.kinds import holds_codes
from jaxdgp.errors import InputError, some
from jaxdgp.evaluation.columns import MOST_NUMBERS
from jaxdgp.evaluation.predictions import COLUMNS
from jaxdgp.storage import files
from jaxdgp.workflows.audits.audit_input import OTHER_OUTPUTS, AuditInput
from jaxdgp.workflows.audits.covariates import covariate_columns
from jaxdgp.workflows.audits.labels import UNKNOWN


def read_table_file(
    path: files.PathLike,
    attributes: Sequence[str],
    classes: tuple[str, ...] | None,
    covariates: Sequence[str] = (),
    encoding: str | None = None,
) -> AuditInput:
    expected = ("label", "member", "logit_0", "prob_0", "predicted", "target", "loss")
    table = read_table(path, expect=expected, encoding=encoding)
    notes = list(table.notes)
    sources = {name: [found] for name in COLUMNS if (found := table.find(name))}
    arrays = {name: table.text(name) for name in sources}
    sources["member"] = [table.column("member")]
    kind, scores = _score_columns(table)
    labelled = table.find("label") or (kind != "loss" and _family(table, "label"))
    if kind == "predicted" and not labelled and table.find("target"):
        sources["target"] = [table.column("target")]
        arrays["target"] = table.numbers("target")
    elif table.find("label") or not (labelled or kind == "loss"):
        sources["labels"] = [table.column("label")]
        arrays["labels"] = table.text("label")
        if kind in ("logits", "probs"):
            scores, classes = _order(table, scores, classes, arrays["labels"])
    elif labelled:
        scores, classes = _order(table, scores, classes, None)
        sources["labels"] = _label_columns(table, _family(table, "label"), scores)
        arrays["labels"] = np.stack([_findings(table, name) for name in sources["labels"]], axis=1)
    sources[kind] = list(scores.values())
    arrays["member"] = table.flags("member")
    if kind == "predicted" and labelled:
        read = table.text if arrays["labels"].ndim == 1 else table.flags
        arrays[kind] = np.stack([read(name) for name in sources[kind]], axis=1)
    else:
        arrays[kind] = np.empty((len(table), len(scores)))
        for index, name in enumerate(sources[kind]):
            arrays[kind][:, index] = table.numbers(name)

    named = [name for name in map(table.column, attributes) if fold(name) != "domain"]
    barred = (*sources["member"], *sources[kind])
    described = covariate_columns(map(table.column, covariates), barred, sources.get("labels", ()))
    used = {*named, *described, *(name for names in sources.values() for name in names)}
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
        covariates={name: _covariate(table, name, notes) for name in described},
        classes=classes,
        labels_are_names=True,
        locate=locate,
        notes=notes,
    )


def unused_note(names: Sequence[str]) -> str:
    listed = some((f"'{name}'" for name in names), 12)
    return (
        f"Not used: {listed}. A patient belongs in 'group', and a site in 'domain'. "
        "`--attribute` attacks any other column, and `--covariates` allows for it."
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
    has_truth = table.find("target") or _family(table, "label")
    for name, kind in OTHER_OUTPUTS.items():
        found = table.find(name) or table.find(name.replace("_", " "))
        if found and (has_truth or kind == "loss" or not table.find("loss")):
            return kind, {"": found}
    for name in ("true_class_prob", "predicted"):
        if not table.find("label") and (columns := _family(table, name)):
            return OTHER_OUTPUTS[name], columns
    raise InputError(
        f"{table.path} has no scores. Name their columns logit_0, logit_1, ... or prob_0, prob_1, "
        "... or prob_CLASS; or give each row's `predicted` class or number, or its `loss`. "
        f"Its columns are: {', '.join(table.columns[:40])}."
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
    if sorted(map(fold, classes)) == sorted(by_name):
        named = {name: scores[by_name[fold(name)]] for name in classes}
        # Columns 0, 1, 2 may be positions, unless the file has them in the very order listed.
        if not positions or list(named.values()) == sorted(named.values(), key=table.columns.index):
            return named, classes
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


def _findings(table: Table, name: str) -> np.ndarray:
    """A label column of a multi-label model, as 1, 0 and `UNKNOWN`."""
    text, (spellings, _) = table.text(name), table.distinct(name)
    uncertain = [cell for cell in spellings if re.fullmatch("[-\N{MINUS SIGN}]1(?:[.,]0*)?", cell)]
    unknown = table.blank_numbers(name) | np.isin(text, uncertain)
    known = Table(table.path, {name: np.where(unknown, "0", text)}, table.lines)
    return np.where(unknown, UNKNOWN, known.flags(name)).astype(np.int8)


def _covariate(table: Table, name: str, notes: list[str]) -> np.ndarray:
    numeric = table.looks_numeric(name, units=True) & (not holds_codes(table, name))
    blank = table.blank_numbers(name)
    if numeric.any() and (numeric | blank).all():
        return table.numbers(name, blanks=True)
    text = table.text(name)
    if numeric.sum() > (~blank).sum() / 2:
        row = int((numeric | blank).argmin())
        notes.append(
            f"The covariate '{name}' is mostly numbers, but is read as categories because of "
            f"{text[row][:40]!r} on {table.where(row, name)}. Mend that cell if it is a slip."
        )
    return np.where(table.missing(name), "", text)


def _attribute(table: Table, name: str) -> np.ndarray:
    """Numbers if the column is a measurement, else the text as typed."""
    text, blank = table.text(name), table.blank_numbers(name)
    many = len(np.unique(text[~blank])) > MOST_NUMBERS and not holds_codes(table, name)
    if many and (table.looks_numeric(name, units=True) | blank).all():
        return table.numbers(name, blanks=True)
    return np.where(table.missing(name), "", text) if table.is_numeric(name) else text
