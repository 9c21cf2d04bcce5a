"""Writes a report's tables and figures as files of their own, for a paper."""

import re
from collections.abc import Iterable

from jaxdgp.errors import InputError
from jaxdgp.reports.render import figures, tables
from jaxdgp.reports.render.page import Section, walk
from jaxdgp.storage import files

_MANIFEST = ".exports.json"
_OURS = re.compile(r"tables/[\w.-]+\.(csv|md|tex)|figures/[\w.-]+\.(pdf|png)")
_TABLE_FORMS = {"csv": tables.to_csv, "md": tables.to_markdown, "tex": tables.to_latex}


def write_exports(folder: files.Path, sections: Iterable[Section | None]) -> None:
    """Writes ``tables/NAME.{csv,md,tex}`` and ``figures/NAME.{pdf,png}``.

    Files of an earlier report that this one lacks are removed, since they would pass for current.
    The user's own files in those folders stay.
    """
    contents: dict[str, bytes] = {}
    for block in walk(block for section in sections if section for block in section.blocks):
        if isinstance(block, tables.ReportTable):
            for suffix, form in _TABLE_FORMS.items():
                contents[f"tables/{block.name}.{suffix}"] = form(block).encode()
        elif isinstance(block, figures.Figure):
            for suffix, data in figures.to_files(block).items():
                contents[f"figures/{block.name}.{suffix}"] = data
    for name in _written_before(folder):
        if name not in contents:
            (folder / name).unlink(missing_ok=True)
    files.write_json(folder / _MANIFEST, list(contents))
    for name, data in contents.items():
        files.write_bytes(folder / name, data)


def exported(folder: files.Path) -> list[str]:
    """The files that `write_exports` last wrote in the folder."""
    return [_MANIFEST, *_written_before(folder)]


def _written_before(folder: files.Path) -> list[str]:
    try:
        listed = files.read_json(folder / _MANIFEST)
    except InputError:
        return []
    # A folder may come from someone else, so the list may name nothing but exports.
    names = listed if isinstance(listed, list) else []
    return [name for name in names if isinstance(name, str) and _OURS.fullmatch(name)]
