"""The section that sets out the verdicts on the paper's claims, and its Table 3 rebuilt."""

from jaxdgp.reports import names
from jaxdgp.reports.papers import claims
from jaxdgp.reports.papers.published import Setting, setting_of
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Bullets, Details, Section
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import ACCURACY, RANK, leakage
from jaxdgp.results.study import StudyResults

_SIGNS = {True: "\N{BLACK CIRCLE}", False: "\N{WHITE CIRCLE}"}
_CONTROLS = {"shift": "On shift", "iid": "On iid", "lira": "On iid, by LiRA"}
# A title, the metric, its good direction, and the row of the paper's table.
_ROWS = (
    ("Stable features", RANK, -1, "stable"),
    ("Target accuracy", ACCURACY, 1, "accurate"),
    ("Privacy, ood", leakage("ood"), -1, "private"),
    ("Privacy, iid", leakage("iid"), -1, ""),
)


def claims_section(study: StudyResults) -> Section | None:
    means = claims.contenders(study.means.headline)
    if means is None or not (judged := claims.judge(study.means.headline)):
        return None
    if any(run.config["data"].get("canaries") for run in study.selected):
        why = "They are not judged here: canaries are label noise, which the paper's data lacks."
        return Section("The paper's claims", [why])
    found = setting_of(study)
    return Section(
        "The paper's claims",
        [
            "Mahajan, Tople and Sharma ask whether stable features bring privacy. Their claims are "
            f"judged here among {text.listing(names.labels(means).values())}, and a correlation "
            "over all of the study's methods. Each is judged on the paper's contrast, `ood`; on "
            "`shift`, which has no members; and on `iid`, which has no shift. "
            "A verdict is about this study's data and model, and rests on the paired differences "
            "of `comparisons.csv`. Each is corrected for the comparisons behind it.",
            verdict_table(judged),
            Details("The rules", [Bullets([f"{c.statement}. {c.rule}" for c in judged])]),
            marks_table(means, found[0] if found else {}),
        ],
    )


def verdict_table(judged: list[claims.Claim]) -> ReportTable:
    def show(verdict: claims.Verdict | None) -> Cell:
        if verdict is None:
            return Cell(text.MISSING)
        is_firm = verdict.outcome in (claims.HOLDS, claims.FAILS)
        return Cell(verdict.outcome, f"({verdict.evidence})", is_firm)

    controls = {
        name: title
        for name, title in _CONTROLS.items()
        if name == "iid" or any(name in claim.verdicts for claim in judged)
    }
    rows = [
        [
            c.statement,
            show(c.verdicts.get("ood") or c.verdicts.get("")),
            *(show(c.verdicts.get(name)) for name in controls),
        ]
        for c in judged
    ]
    caption = (
        "The paper's claims, judged on these results. Leakage is the accuracy of the loss attack"
        f"{', or the AUC of LiRA' if 'lira' in controls else ''}. "
        "Attribute inference has no contrast."
    )
    header = ["Claim", "As in the paper", *controls.values()]
    return ReportTable("claims", caption, header, rows, text_columns=len(header))


def marks_table(means: Means, setting: Setting) -> ReportTable:
    rows = []
    for title, metric, sign, published in _ROWS:
        marks = claims.marks(means, metric, sign)
        row = setting.get("marks", {}).get(published, ())
        theirs = dict(zip(setting.get("methods", ()), row, strict=False))
        cells = []
        for candidate in means.candidates:
            mark = marks.get(candidate)
            ours = _SIGNS[mark.good] + ("" if mark.firm else "?") if mark else text.MISSING
            paper = (
                f"(paper {_SIGNS[bool(theirs[candidate.method])]})"
                if candidate.method in theirs
                else ""
            )
            cells.append(Cell(ours, paper))
        if marks:
            rows.append([Cell(title), *cells])
    caption = (
        f"The paper's Table 3, which gives no rule, rebuilt under ours: {_SIGNS[True]} is nearer "
        f"the best of these methods than the worst, and {_SIGNS[False]} the reverse. A question "
        "mark says that the noise leaves the mark in doubt. The paper's marks need not follow "
        "this rule."
    )
    return ReportTable("marks", caption, ["Property", *names.labels(means).values()], rows)
