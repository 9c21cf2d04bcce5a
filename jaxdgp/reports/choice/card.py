"""The model card: which model and why, what to expect of it, and what was not tested."""

from collections.abc import Iterator

from jaxdgp.config.attacks import BEST_WEIGHTS
from jaxdgp.reports import names, provenance
from jaxdgp.reports.choice import words
from jaxdgp.reports.render import panels, text
from jaxdgp.reports.render.estimates import cell, spoken
from jaxdgp.reports.render.figures import Figure
from jaxdgp.reports.render.page import (
    Bullets,
    Details,
    Facts,
    Notice,
    Section,
    opening,
    write_page,
)
from jaxdgp.reports.render.tables import Cell, ReportTable
from jaxdgp.results.choice import (
    CHANCE,
    YARDSTICK,
    ChoiceResults,
    Measured,
    final_run,
    read_choice,
)
from jaxdgp.results.metrics import (
    ECE,
    FOUND,
    HOLDOUT,
    NAMED,
    THRESHOLD,
    WRONGLY_NAMED,
    Metric,
    leakage,
)
from jaxdgp.results.run import RunResults
from jaxdgp.storage import files
from jaxdgp.types import TRAIN

_KINDS = {
    YARDSTICK: "always names the commonest class",
    "lda": "a weighted sum of the inputs, from the classes' means and their spread",
    "dp_lda": "the same with noise, which limits what it can learn of any one record; the smaller "
    "its epsilon, the stricter the limit",
    "logistic": "a weighted sum of the inputs",
    "forest": "a vote of many decision trees",
    "boosting": "decision trees that correct each other",
    "erm": "a neural network, trained in the usual way",
    "dp_sgd": "a network trained with noise, under the same kind of limit",
    "coral": "a network that is pushed to see all sites alike",
    "mixup": "a network trained on blends of records from two sites",
    "perfect_match": "a network that is pushed to see one object alike at all sites",
}


def write_model_card(folder: files.Path) -> files.Path:
    """Draws a finished choice's ``report.html`` from its stored results, and returns its path."""
    choice = read_choice(folder)
    final = final_run(folder, choice)
    own = final.values if final else {}
    warnings = [Notice(*each) for each in words.warnings(choice, own)]
    intervals = (
        "Accuracy and leakage were measured on stand-ins: models of the same kind, trained on a "
        "part of the records. Brackets hold the range in which the truth very likely lies (95%)."
    )
    start = opening(_picture(choice), words.findings(choice, own))
    sections = [Section("Summary", [*warnings, *start, intervals]), _comparison(choice)]
    if final:
        sections += [_new_site(choice, THRESHOLD in own), _privacy(choice, final)]
        sections += [_groups(choice)] if choice.groups else []
    sections.append(Section("What was not tested", [Bullets(list(_untested(choice)))]))
    if final:
        sections += [_model(choice, final), provenance.config_section(final.config, [final])]
    subtitle = f"Predicts `{choice.label}` from the data of {len(choice.sites)} sites"
    return write_page(folder, f"Model card: {choice.title}", subtitle, sections)


def _cell(candidate: Measured, name: str) -> Cell:
    return cell(candidate.values.get(name), Metric(name))


def _heading(choice: ChoiceResults) -> str:
    score = words.SCORES[choice.family]
    return score[0].upper() + score[1:]


def _picture(choice: ChoiceResults) -> Figure:
    heading, candidates = _heading(choice), choice.candidates
    labels = [words.title(each) for each in candidates]
    dots = [
        panels.dots(
            "At a site left out",
            labels,
            {"": [each.values[choice.metric] for each in candidates]},
            axis=f"{heading} (%)",
            subtitle="higher is better",
        ),
        panels.dots(
            "Leakage",
            labels,
            {"": [each.found for each in candidates]},
            axis="Training records found (%)",
            subtitle="lower is better",
            reference=CHANCE if choice.limit is None else choice.limit,
            reference_name="guessing" if choice.limit is None else "limit",
        ),
    ]
    return Figure("candidates", "Each candidate that was tried. Lines show the 95% ranges.", dots)


def _comparison(choice: ChoiceResults) -> Section:
    heading, candidates = _heading(choice), choice.candidates
    rows = []
    for each in candidates:
        leak = cell(each.found, FOUND)
        rows.append(
            [
                Cell(words.title(each), strong=each.name == choice.chosen),
                words.outcome(choice, each),
                _cell(each, choice.metric),
                cell(each.gap, Metric(choice.metric), signed=True),
                leak._replace(value=leak.value + names.FLAG * each.few_records),
                words.access(each),
            ]
        )
    table = ReportTable(
        "candidates",
        "Simplest first, in percent. Leakage is the share of training records that the "
        "strongest attacker finds while wrongly naming 1% of others; guessing finds 1."
        + (
            f" {names.FLAG} marks a figure that rests on few records."
            if any(each.few_records for each in candidates)
            else ""
        ),
        [
            "Candidate",
            "Outcome",
            f"{heading} at a site left out",
            "Against the best",
            "Leakage",
            "Found with",
        ],
        rows,
        text_columns=2,
    )
    kinds = {names.method(c.method): _KINDS[c.method] for c in candidates if c.method in _KINDS}
    return Section(
        "The candidates",
        [
            f"Each site was left out in turn. Every candidate was trained on the others "
            f"{text.count(choice.seeds, 'time')}, and scored on the site that it had not seen. "
            "Each site counts alike, whatever its size. Where the difference between two "
            "candidates could be luck and is within three points, one with a proof of privacy is "
            "preferred, and then the one that leaks less.",
            table,
            Details("What the candidates are", [Facts(kinds)]),
        ],
    )


def _new_site(choice: ChoiceResults, has_threshold: bool) -> Section:
    chosen, binary = choice[choice.chosen], len(choice.class_names) == 2
    columns = {"accuracy": "Accuracy"}
    meanings = ["Accuracy is the share of records that get the right class."]
    rule = "at its threshold" if has_threshold else "when it names the likelier class"
    if binary:
        no, yes = choice.class_names
        columns |= {"sensitivity": "Sensitivity", "specificity": "Specificity"}
        meanings.append(
            f"Sensitivity is the share of '{yes}' records that it calls '{yes}', and specificity "
            f"the share of '{no}' records that it calls '{no}', {rule}. "
            "Another threshold trades one for the other."
        )
    if not binary or choice.family == "balanced_accuracy":
        columns["balanced_accuracy"] = "Balanced accuracy"
        meanings.append("Balanced accuracy counts each class alike, however rare.")
    columns |= {"auc": "AUC", ECE: "Calibration error"}
    meanings += [
        "AUC is how often a record of a class gets a higher probability of it than another "
        "record does. Guessing gives 50.",
        "Calibration error is the mean gap between how sure the model says it is and how often it "
        "is right. On a few hundred records, chance alone leaves about 5 points.",
    ]
    guess = [each for each in choice.candidates if each.method == YARDSTICK]

    def row(label: str, split: str, count: int) -> list[object]:
        own = [_cell(chosen, f"{kind}/{split}") for kind in columns]
        own[-1] = Cell(own[-1].value)
        guessed = (Cell(_cell(each, f"accuracy/{split}").value) for each in guess)
        return [label, f"{count:,}", *own, *guessed]

    rows = [row(site, f"ood/{site}", count) for site, count in choice.sites.items()]
    table = ReportTable(
        "sites",
        f"{words.title(chosen)} at each site, when trained on the others, in percent. The last "
        "column is the accuracy of always naming the other sites' commonest class.",
        ["Site", "Records", *columns.values(), *["A guess"] * len(guess)],
        [*rows, row("Mean", "ood", sum(choice.sites.values()))],
    )
    named = f"'{choice.class_names[1]}'" if binary else "the class that it names"
    reliability = ReportTable(
        "calibration",
        f"Can its probabilities be believed? Records of the sites left out, by the probability "
        f"that it gave to {named}. The first two columns should agree.",
        ["It said", "It was so in", "Records"],
        [
            [text.percent(said, 0), text.percent(true, 0), f"{count:,}"]
            for said, true, count in choice.reliability
        ],
        text_columns=0,
    )
    return Section(
        "At a new site",
        [
            table,
            Bullets(meanings),
            reliability if choice.reliability else None,
            "To allow for having picked the best of many, each site was also scored with the "
            "candidate that did best at the other sites. The summary promises no more than the "
            "mean of those scores. The exported model has learnt from more records than the "
            "stand-ins in this table, which usually helps.",
        ],
    )


def _groups(choice: ChoiceResults) -> Section:
    kinds = (
        ("accuracy", "sensitivity", "specificity")
        if len(choice.class_names) == 2
        else ("accuracy",)
    )
    columns = {kind: kind.capitalize() for kind in kinds}
    columns |= {NAMED: "Training records found", WRONGLY_NAMED: "Others wrongly named"}
    rows = [
        [group, *(cell(own.get(kind), FOUND) for kind in columns)]
        for group, own in choice.groups.items()
    ]
    caption = (
        "In percent. Answers are pooled over the sites left out. Leakage is that of the attacker "
        "who has the outputs, at a cut that wrongly names 1% of all other records: a group is "
        "exposed as far as its first figure is above its second. A blank has too few records."
    )
    return Section("By group", [ReportTable("groups", caption, ["Group", *columns.values()], rows)])


def _own_audit(final: RunResults) -> str:
    if FOUND not in final.values:
        return (
            "The exported model cannot be attacked in this way, since no record was kept from it. "
            "It has learnt from more records than its stand-ins, which as a rule exposes each less."
        )
    few = any(each.value for name, each in final.values.items() if name == FOUND.flag)
    return (
        f"The exported model was attacked too, through its outputs: {spoken(final.values[FOUND])} "
        f"were found{', which rests on few records' if few else ''}. `final/report.html` has more."
    )


def _privacy(choice: ChoiceResults, final: RunResults) -> Section:
    return Section(
        "Privacy",
        [
            "The question is whether someone who has a person's record, and the model, "
            "can tell that it was used in training. That alone may reveal that the "
            "person was a patient. The attacker here is strong: they can train models of the same "
            "kind on the same population.",
            f"Each candidate was trained {choice.fleet} times, on random halves of the records "
            f"(about {choice.fleet_rows:,} each), and every one of those models was attacked. That "
            "gives far more trials than one model could. The summary's figure comes from them.",
            _own_audit(final),
            *words.guarantee(final.values),
        ],
    )


def _untested(choice: ChoiceResults) -> Iterator[str]:
    yield (
        f"Any site but these: {text.listing(choice.sites)}. The range for a new site assumes that "
        "it is no more unusual than they are. Check the model on a new site's own labelled "
        "records before relying on it there."
    )
    yield "Later years, or a change in how the inputs are measured or recorded."
    for site, why in choice.unscored.items():
        yield f"The site {site}, although the exported model has learnt from it. {why}"
    yield (
        "Whether it works as well for groups other than those above."
        if choice.groups
        else "Whether it works as well for every sex, age or other group. See `--attributes`."
    )
    yield "Whether acting on its predictions helps anybody."
    values = choice[choice.chosen].values if choice.chosen else {}
    weights = (
        "layers before the last"
        if leakage("iid", BEST_WEIGHTS, FOUND.statistic) in values
        else "weights"
    )
    yield (
        f"Attacks that read the {weights} in `model.onnx`, or that rebuild records. Leakage is a "
        "mean over records, and unusual ones are more exposed."
    )
    yield "Other settings. No candidate was tuned, and tuning could change their order."
    for name, why in choice.left_out.items():
        yield f"The candidate `{name}`. {text.without_paths(why)}"


def _model(choice: ChoiceResults, final: RunResults) -> Section:
    counts = final.dataset["counts"].values()
    trained = sum(each.get(TRAIN, 0) for each in counts)
    total = sum(sum(each.values()) for each in counts)
    facts = {
        "File": "`model.onnx`, which needs only onnxruntime. It gave jaxdgp's own probabilities "
        "when it was exported.",
        "Model": f"{words.title(choice[choice.chosen])}; {provenance.model_name(final)}",
        "Inputs": ", ".join(choice.inputs),
        "Output": f"`probabilities`, in this order: {', '.join(choice.class_names)}",
        "Trained on": f"{trained:,} of the {total:,} records, from all {len(counts)} sites."
        + (" The rest were kept back, to validate and to audit it." if trained < total else ""),
    }
    if choice.taken:
        medians = (f"`{key}={value:.6g}`" for key, value in choice.taken.items())
        facts["From its stand-ins"] = f"their median {text.listing(medians)}"
    elif choice[choice.chosen].is_private:
        facts["From its stand-ins"] = "nothing. Any threshold comes from its own noisy counts"
    if holdout := final.values.get(HOLDOUT):
        facts["At these sites"] = f"an accuracy of {spoken(holdout)} on the records kept for audit"
    notes = [text.without_paths(note) for note in final.record.get("notes", ())]
    return Section(
        "The model",
        [
            Facts(facts),
            Details("Notes on its data and training", [Bullets(notes)]),
        ],
    )
