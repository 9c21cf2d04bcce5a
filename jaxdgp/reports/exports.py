"""Writes a report's tables and figures as files of their own, for a paper."""

from collections.abc import Iterable

from jaxdgp.reports import figures, tables
from jaxdgp.reports.page import Section, walk
from jaxdgp.storage import files


def write_exports(folder: files.Path, sections: Iterable[Section | None]) -> None:
    """Writes ``tables/NAME.{csv,md,tex}`` and ``figures/NAME.{pdf,png}``."""
    for block in walk(block for section in sections if section for block in section.blocks):
        if isinstance(block, tables.Table):
            files.write_text(folder / "tables" / f"{block.name}.md", tables.to_markdown(block))
            files.write_text(folder / "tables" / f"{block.name}.tex", tables.to_latex(block))
        elif isinstance(block, figures.Figure):
            for suffix, data in figures.to_files(block).items():
                files.write_bytes(folder / "figures" / f"{block.name}.{suffix}", data)
