"""The page that every report shares: sections of blocks, to one self-contained HTML file.

Blocks hold plain text, which is escaped here. In running text, `backticks` mark code.
"""

import base64
import dataclasses
import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

import jinja2
import markupsafe

from jaxdgp.reports.render import figures
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.storage import files

# A bold opening, and the sentences that back it.
Finding = tuple[str, str]
_MOST_FINDINGS = 5


@dataclasses.dataclass(frozen=True)
class Findings:
    items: Sequence[Finding]

    def __bool__(self) -> bool:
        return bool(self.items)


@dataclasses.dataclass(frozen=True)
class Bullets:
    items: Sequence[str]

    def __bool__(self) -> bool:
        return bool(self.items)


@dataclasses.dataclass(frozen=True)
class Notice:
    """A box that a reader must not miss. ``tone`` is ``note``, ``warning`` or ``good``."""

    title: str
    body: str
    tone: str = "warning"


@dataclasses.dataclass(frozen=True)
class Facts:
    items: Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Code:
    body: str


@dataclasses.dataclass(frozen=True)
class Gallery:
    """Titled strips of images, as PNG bytes."""

    caption: str
    strips: Sequence[tuple[str, bytes]]


@dataclasses.dataclass(frozen=True)
class Details:
    """Blocks that stay folded until the reader opens them."""

    title: str
    blocks: "Sequence[Block | None]"

    def __bool__(self) -> bool:
        return any(self.blocks)


Block = str | Findings | Bullets | Notice | Facts | Code | Gallery | Details | ReportTable | Figure


@dataclasses.dataclass(frozen=True)
class Section:
    """A heading and its blocks. A string is a paragraph. Whatever is empty is left out."""

    title: str
    blocks: Sequence[Block | None]


def opening(picture: Figure | None, findings: Sequence[Finding]) -> list[Block | None]:
    """How every report begins. ``findings`` have the most important first."""
    first, rest = findings[:_MOST_FINDINGS], findings[_MOST_FINDINGS:]
    return [picture, Findings(first), Details("Further findings", [Findings(rest)])]


def write_page(
    folder: files.Path, title: str, subtitle: str, sections: Iterable[Section | None]
) -> files.Path:
    """Writes ``report.html``, which has no script and loads nothing from elsewhere."""
    shown = [section for section in sections if section and any(section.blocks)]
    template = _templates().get_template("page.html")
    path = folder / "report.html"
    files.write_text(path, template.render(title=title, subtitle=subtitle, sections=shown))
    return path


def walk(blocks: Iterable[Block | None]) -> Iterator[Block]:
    """Every block, with those inside `Details`."""
    for block in blocks:
        if isinstance(block, Details):
            yield from walk(block.blocks)
        elif block:
            yield block


@functools.cache
def _templates() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("jaxdgp.reports.render"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        kind=lambda block: type(block).__name__,
        prose=_prose,
        anchor=lambda title: re.sub(r"\W+", "-", title.lower()).strip("-"),
        base64=lambda data: base64.b64encode(data).decode(),
        svg=figures.to_svg,
    )
    return environment


def _prose(sentence: str) -> markupsafe.Markup:
    escaped = str(markupsafe.escape(sentence))
    return markupsafe.Markup(re.sub(r"`([^`]+)`", r"<code>\1</code>", escaped))
