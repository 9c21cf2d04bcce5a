"""Puts the tests together into one answer, in words that a non-specialist can act on."""

import dataclasses
from collections.abc import Sequence

from jaxdgp.errors import some
from jaxdgp.evaluation.attackers import trusted
from jaxdgp.evaluation.leakage import Leakage
from jaxdgp.reports.audit.sign_off import quote
from jaxdgp.results.statistics.verdicts import threshold
from jaxdgp.types import Measure
from jaxdgp.workflows.audits.exposure import Exposure, in_words, measure_exposure
from jaxdgp.workflows.audits.inspection import Inspection
from jaxdgp.workflows.audits.queries import judge_guesses
from jaxdgp.workflows.audits.significance import HypothesisTest, blind_check, checks_of

# Stricter than an alarm, since it overrules what the user has stated.
_SIDES_DIFFER = 0.01

_NO_DOMAINS = (
    "Shift cannot be ruled out: the audit cannot check that members and non-members come from the "
    "same sites, devices or periods. Give it a `domain` column or `--covariates`, or state with "
    "`--random-split` that chance alone decided who was trained on."
)
_ONLY_OTHER_DOMAINS = (
    "Memorisation cannot be told from shift here, because there are too few comparable non-members "
    "from the members' own domains, or none. Predictions on unseen records from those same "
    "domains would settle it."
)
_NO_OVERLAP = (
    "Memorisation cannot be told from shift here, because members and non-members overlap too "
    "little in their covariates. Non-members who resemble the members would settle it."
)
# By the verdict's name. Weak attacks that find nothing clear nobody.
_WITHOUT_REFERENCES = {
    "no_evidence": "This audit cannot say whether the model leaks.",
    "shift": "The attacks detect a change of population, and cannot say whether the model leaks.",
}
_WEAK = "The attacks had no sound reference models, and without them miss most of a leak."
_READABLE = "Whoever has its file can read them, with no attack at all."
_UNRECORDED = "Shift in what the covariates do not record remains possible."


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The answer of an audit.

    Attributes:
      kind: ``memorisation``, ``shift``, ``memorisation_or_shift``, ``no_evidence`` or
        ``too_few_rows``.
      level: the p-value at which one of the checks raises the alarm.
      contrast: the one on which memorisation was judged, if any allows that.
      blind: the test of the covariates alone. It raises no alarm, as it never sees the model.
      size: the exposure in words, as pairs of an opening and its sentences.
      stored_rows: how many records were found inside the model.
      queries: the figures of the attributes that were queried.
    """

    kind: str
    headline: str
    explanation: str
    checks: Sequence[HypothesisTest]
    level: float
    contrast: str | None
    blind: HypothesisTest | None
    exposure: Exposure | None
    size: Sequence[tuple[str, str]]
    stored_rows: int
    queries: Sequence[Measure]

    @property
    def alarm(self) -> bool:
        return bool(self.stored_rows) or any(check.p_value <= self.level for check in self.checks)

    @property
    def sides_differ(self) -> bool:
        return _differ(self.blind)

    @property
    def summary(self) -> str:
        return " ".join([self.headline, self.explanation, *(body for _, body in self.size[:2])])


def _differ(blind: HypothesisTest | None) -> bool:
    return blind is not None and blind.p_value <= _SIDES_DIFFER


def reach_verdict(
    leakage: Leakage, random_split: bool, who: str, inspection: Inspection | None
) -> Verdict:
    """All checks together raise a false alarm at most 5% of the time.

    ``who`` is what a row stands for, in the plural.
    """
    design, home = leakage.design, leakage.design.home
    blind = blind_check(home, leakage.scores[home.name], design.classes) if home else None
    differ = _differ(blind)
    checks = [
        check
        for name, contrast in design.contrasts.items()
        if name != "canary" and (name != "matched" or differ or not random_split)
        for check in checks_of(
            contrast, trusted(leakage.scores[name], leakage.biased), design.classes
        )
    ]
    tested = {check.contrast for check in checks}
    judged = "matched" if "matched" in tested else "iid" if "iid" in tested and not differ else None
    compared = design.contrasts[judged] if judged else home
    queried, queries = judge_guesses(
        inspection.guesses if inspection else {}, compared, design.classes
    )
    level = threshold(check.p_value for check in (*checks, *queried))
    alarms = [check for check in checks if check.p_value <= level]
    fired = {check.contrast for check in alarms}
    caveat = _UNRECORDED if judged == "matched" else ""
    if judged is None:
        caveat = _NO_DOMAINS if "all" in design.contrasts else _ONLY_OTHER_DOMAINS
        caveat = _NO_OVERLAP if blind else caveat
    kind, headline, *sentences = _words(bool(checks), fired, judged, differ)
    if kind in _WITHOUT_REFERENCES and not leakage.is_strong:
        headline, sentences = _WITHOUT_REFERENCES[kind], [*sentences, _WEAK]
    if alarms:
        clearest = min(alarms, key=lambda check: (check.contrast != judged, check.p_value))
        sentences.append(quote(clearest._asdict()))
    stored = inspection.contents.stored_rows if inspection else 0
    given_away = [check for check in queried if check.p_value <= level]
    outranked = bool(stored or given_away) and not kind.startswith("memorisation")
    if outranked:
        headline, sentences = "The membership attacks show no memorisation.", []
    if given_away:
        said = [quote(check._asdict()) for check in given_away]
        if kind == "memorisation":
            sentences += said
        else:
            kind = "memorisation" if judged else "memorisation_or_shift"
            names = some(f"'{check.attack}'" for check in given_away)
            sentences = [*said, headline, *sentences]
            headline = f"Queries give away {names} more often for members than for others."
    if stored:
        kind, sentences = "memorisation", [_READABLE, headline, *sentences]
        headline = f"The model holds {stored:,} of its training records."
    if blind and differ:
        how = "are no random split, and differ" if random_split else "differ"
        sentences.append(
            f"The two sides {how} by themselves: "
            f"their covariates alone, without the model, tell them apart {blind.value:.0%} of the "
            "time, where guessing gives 50%."
        )
    explanation = " ".join(filter(None, [*sentences, caveat]))
    shown = next((name for name in (judged, "iid", "all", "ood") if name in tested), None)
    exposure = measure_exposure(leakage, shown, level) if shown and shown in leakage.best else None
    size = in_words(exposure, shown in fired, who) if exposure and not outranked else []
    tests = [*checks, *queried]
    return Verdict(
        kind, headline, explanation, tests, level, judged, blind, exposure, size, stored, queries
    )


def _words(tested: bool, fired: set[str], judged: str | None, differ: bool) -> tuple[str, ...]:
    if not tested:
        return (
            "too_few_rows",
            "There is too little data for a verdict.",
            "A test needs several members and non-members of the same classes in each half of the "
            "data. This says nothing about whether the model leaks.",
        )
    if judged in fired:
        return (
            "memorisation",
            "The model leaks who was in its training data.",
            "Attacks tell training records from unseen records with the same covariates and "
            "classes, by more than chance allows. That points to memorisation."
            if judged == "matched"
            else "Attacks tell training records from unseen records of the same domains and "
            "classes, by more than chance allows. That is memorisation, not a change of domain.",
            "Its outputs also differ between domains, which inflates any figure that compares "
            "members with other domains."
            if "shift" in fired
            else "",
        )
    if not fired:
        return (
            "no_evidence",
            "These attacks found no evidence of a leak.",
            "None told members from non-members by more than chance allows. That is not proof of "
            "privacy: a stronger attack, or more records, may find what these did not.",
        )
    told_at_home = bool(fired & {"iid", "all"})
    if judged is None or (told_at_home and not differ):
        return (
            "memorisation_or_shift",
            "Members can be told from non-members, but the cause is open.",
            "The model's outputs differ between the two by more than chance and class mix allow. "
            "It may have memorised its training data, or the two sets may simply differ.",
        )
    if told_at_home:
        return (
            "shift",
            "The attacks detect a change of population, with no evidence of memorisation.",
            "They tell members from non-members as they come, but not once the non-members are "
            "weighted to resemble the members.",
        )
    if "shift" in fired:
        return (
            "shift",
            "The attacks detect a change of domain, with no evidence of memorisation.",
            "They tell the training domains from the others even among records that the model "
            "never saw. Within the training domains, they could not tell members from "
            "non-members. The outputs do reveal where a record comes from.",
        )
    return (
        "memorisation_or_shift",
        "Members can be told from other domains, but the cause is open.",
        "Neither the test of memorisation alone nor that of shift alone found it. More unseen "
        "records from the members' own domains would settle it.",
    )
