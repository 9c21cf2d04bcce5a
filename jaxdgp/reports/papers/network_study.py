"""The findings and sections of a study of Bayesian networks, in the causal paper's order."""

from collections.abc import Iterator, Mapping, Sequence

from jaxdgp.reports import names
from jaxdgp.reports.papers import network_figures
from jaxdgp.reports.papers.network_entries import (
    ASSOCIATIONAL,
    CAUSAL,
    TRUE_TABLE,
    Data,
    Entries,
    Entry,
)
from jaxdgp.reports.render import text
from jaxdgp.reports.render.estimates import cell
from jaxdgp.reports.render.page import Bullets, Details, Section
from jaxdgp.reports.render.tables import Cell, ReportTable, interval_cell
from jaxdgp.results.metrics import (
    ACCURACY,
    HOLDOUT,
    Metric,
    attributes_in,
    inference,
    leakage,
    on_split,
)

# Theorem 3 compares learners under one scale of Laplace noise. Any would give the same ratio.
_EQUAL_NOISE = 0.01
_DATA_HEADER = ("Network: outcome", "Rows", "Noise", "Model")
_SENSITIVITIES = Metric("sensitivity/parameters"), Metric("sensitivity/predictions")
_PARENTS_NOTE = "Parents used: "


def network_findings(entries: Entries) -> list[tuple[str, str]]:
    """Each model's range over the networks. Nothing here assumes that the paper is right."""
    tasks = entries.by_task
    topics = {
        "Accuracy on P.": HOLDOUT,
        "Accuracy on P*.": ACCURACY,
        "The attack on P, which measures memorisation.": leakage("iid", "classifier"),
        "The attack on P*, as in the paper.": leakage("ood", "classifier"),
        "The attack on unseen rows of P against P*, which measures shift alone.": leakage(
            "shift", "classifier"
        ),
    }
    found = []
    for topic, metric in topics.items():
        columns = {
            model: {data: e.value for data in tasks if (e := entries.get(data, model, metric))}
            for model in (CAUSAL, ASSOCIATIONAL, TRUE_TABLE)
        }
        sentences = [f"{model}: {_span(each)}." for model, each in columns.items() if each]
        both = [data for data in columns[CAUSAL] if data in columns[ASSOCIATIONAL]]
        gaps = [columns[CAUSAL][data] - columns[ASSOCIATIONAL][data] for data in both]
        if len(gaps) > 1:
            sentences.append(
                f"Of {len(gaps)} outcomes, the causal model's mean is over a point higher on "
                f"{sum(gap > 0.01 for gap in gaps)}, and over a point lower on "
                f"{sum(gap < -0.01 for gap in gaps)}."
            )
        if sentences:
            found.append((topic, " ".join(sentences)))
    return found


def _span(values: Mapping[Data, float]) -> str:
    ends = (text.percent(pick(values.values())) for pick in (min, max))
    return " to ".join(dict.fromkeys(ends))


def network_sections(entries: Entries) -> list[Section | None]:
    main = [each for each in entries.all if each.data in entries.by_task and each.epsilon is None]
    plain = [each for each in main if each.model in (CAUSAL, ASSOCIATIONAL)]
    return [
        Section(
            "Accuracy and attacks",
            [
                "P is the network. P* keeps the outcome's table and changes every other. The "
                "causal model counts the outcome by its parents; the associational one sees all "
                "other nodes.",
                network_figures.sweeps(entries),
                network_figures.networks(entries),
                Details("Every result", [_results(entries.all)]),
                Details("Parents that came from the data", [table])
                if (table := _parents(main))
                else None,
            ],
        ),
        Section(
            "Memorisation or shift",
            [
                Bullets([names.explain_contrast(name) for name in names.CONTRASTS]),
                network_figures.contrasts(entries),
                _bounded_loss(plain),
            ],
        ),
        Section("Attribute inference", [_attributes(plain)]),
        Section(
            "Sensitivity and the Laplace mechanism",
            [_sensitivity(entries.all), network_figures.laplace(entries)],
        ),
    ]


def _data_cells(entry: Entry) -> list[str | Cell]:
    return [entry.data.task, f"{entry.data.rows:,}", f"{entry.data.noise:g}", entry.label]


def _results(entries: Sequence[Entry]) -> ReportTable:
    columns = {"Training": on_split("train"), "P": HOLDOUT, "P*": ACCURACY}
    columns |= {f"Attack, {name}": leakage(name, "classifier") for name in names.CONTRASTS}
    return ReportTable(
        "summary",
        "Accuracy, and the classifier attack's accuracy, in percent with 95% intervals. The number "
        "after Laplace is the guaranteed epsilon.",
        [*_DATA_HEADER, *columns],
        [[*_data_cells(e), *(cell(e.values.get(m), m) for m in columns.values())] for e in entries],
        text_columns=len(_DATA_HEADER),
    )


def _parents(entries: Sequence[Entry]) -> ReportTable | None:
    rows = [
        [entry.data.task, entry.label, str(run.plan.seed), note.removeprefix(_PARENTS_NOTE)]
        for entry in entries
        for run in entry.runs
        for note in run.record.get("notes", ())
        if note.startswith(_PARENTS_NOTE)
    ]
    caption = "The parents that hill climbing found, or that were added for their fit."
    header = ["Network: outcome", "Model", "Seed", "Parents"]
    return ReportTable("parents", caption, header, rows, text_columns=4) if rows else None


def _bounded_loss(entries: Sequence[Entry]) -> ReportTable | None:
    columns = {
        f"{title}, {name}": metric
        for name in names.CONTRASTS
        for title, metric in (
            ("Advantage", leakage(name, "bounded_loss", "advantage")),
            ("Loss gap", Metric(f"loss_gap/{name}")),
        )
    }
    rows = [
        [
            entry.data.task,
            entry.label,
            *(interval_cell(*entry.values.get(metric, (None,))) for metric in columns.values()),
        ]
        for entry in entries
    ]
    caption = (
        "Theorem 4: the advantage of Yeom's bounded-loss adversary, on its scoring set, beside the "
        "gap in mean loss over all rows, which it estimates. Both are in points, with the scoring "
        "set's class mix on both sides."
    )
    header = ["Network: outcome", "Model", *columns]
    return ReportTable("bounded_loss", caption, header, rows, text_columns=2) if rows else None


def _attributes(entries: Sequence[Entry]) -> ReportTable | None:
    def rows() -> Iterator[list[str | Cell]]:
        for data in dict.fromkeys(entry.data for entry in entries):
            models = {entry.model: entry.values for entry in entries if entry.data == data}
            values = next(iter(models.values()))
            for name in attributes_in(values):
                metric = inference(name, "accuracy")
                shown = [
                    *(models.get(m, {}).get(metric) for m in (CAUSAL, ASSOCIATIONAL)),
                    *(values.get(inference(name, kind)) for kind in ("parents_baseline", "chance")),
                ]
                if name != "domain":
                    yield [data.task, name, *(cell(each, metric) for each in shown)]

    caption = (
        "Theorem 5: balanced accuracy in percent of an attacker who infers a node from a model's "
        "outputs, and of one who sees the outcome's parents instead. A causal model's outputs can "
        "tell no more than the parents, which may tell much."
    )
    header = ["Network: outcome", "Node", CAUSAL, ASSOCIATIONAL, "From the parents", "Chance"]
    found = list(rows())
    return ReportTable("attributes", caption, header, found, text_columns=2) if found else None


def _sensitivity(entries: Sequence[Entry]) -> ReportTable | None:
    rows = []
    for entry in sorted(entries, key=lambda each: each.data):
        if any(metric in entry.values for metric in _SENSITIVITIES):
            # A sensitivity is a maximum, so the seeds' largest is the best estimate of it.
            weights, outputs = (
                max((r.values[m].value for r in entry.runs if m in r.values), default=None)
                for m in _SENSITIVITIES
            )
            numbers = (weights, outputs, weights and weights / _EQUAL_NOISE)
            cells = (text.MISSING if n is None else f"{float(f'{n:.2g}'):,g}" for n in numbers)
            rows.append([*_data_cells(entry), *cells])
    caption = (
        "Lemma 1 and Theorem 3: the largest L1 change that swapping one random training row made, "
        f"and the epsilon that this suggests for Laplace noise of scale {_EQUAL_NOISE} on each "
        "weight. All are lower estimates, and none is a guarantee."
    )
    header = [*_DATA_HEADER, "Weights, estimate", "One prediction, estimate", "Epsilon, estimate"]
    return ReportTable("sensitivity", caption, header, rows, len(_DATA_HEADER)) if rows else None
