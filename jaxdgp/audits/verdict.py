"""Puts the tests together into one answer, in words that a non-specialist can act on."""

import dataclasses
from collections.abc import Sequence

from jaxdgp.audits.significance import Check, checks_of
from jaxdgp.evaluation.privacy import Privacy

FALSE_ALARMS = 0.05

_NO_DOMAINS = (
    "Shift cannot be ruled out: without a `domain` column, the audit cannot check that members "
    "and non-members come from the same sites, devices or periods."
)
_ONLY_OTHER_DOMAINS = (
    "Memorisation cannot be told from shift here, because there are too few comparable non-members "
    "from the members' own domains, or none. Predictions on unseen records from those same "
    "domains would settle it."
)


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The answer of an audit.

    Attributes:
      kind: ``memorisation``, ``shift``, ``memorisation_or_shift``, ``no_evidence`` or
        ``too_few_rows``.
      level: the p-value at which one of the checks raises the alarm.
    """

    kind: str
    headline: str
    explanation: str
    checks: Sequence[Check]
    level: float

    @property
    def alarm(self) -> bool:
        return any(check.p_value <= self.level for check in self.checks)

    def judged(self, contrast: str) -> bool:
        return any(check.contrast == contrast for check in self.checks)


def reach_verdict(privacy: Privacy) -> Verdict:
    """All checks together raise a false alarm at most 5% of the time (Bonferroni)."""
    design = privacy.design
    checks = [
        check
        for name, contrast in design.contrasts.items()
        for check in checks_of(contrast, privacy.trusted_scores(name), design.classes)
    ]
    level = FALSE_ALARMS / max(len(checks), 1)
    fired = {check.contrast for check in checks if check.p_value <= level}
    caveat = ""
    if "all" in design.contrasts:
        caveat = _NO_DOMAINS
    elif not any(check.contrast == "iid" for check in checks):
        caveat = _ONLY_OTHER_DOMAINS
    kind, headline, *sentences = _words(bool(checks), fired, caveat)
    return Verdict(kind, headline, " ".join(filter(None, [*sentences, caveat])), checks, level)


def _words(tested: bool, fired: set[str], caveat: str) -> tuple[str, ...]:
    if not tested:
        return (
            "too_few_rows",
            "There is too little data for a verdict.",
            "A test needs several members and non-members of the same classes in each half of the "
            "data. This says nothing about whether the model leaks.",
        )
    if "iid" in fired:
        return (
            "memorisation",
            "The model leaks who was in its training data.",
            "Its outputs tell training records from unseen records of the same domains and "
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
    if caveat:
        return (
            "memorisation_or_shift",
            "Members can be told from non-members, but the cause is open.",
            "The model's outputs differ between the two by more than chance and class mix allow. "
            "It may have memorised its training data, or the two sets may simply differ.",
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
