"""A study's findings, the most important first."""

from jaxdgp.reports.render.page import Finding
from jaxdgp.reports.shared.findings import further_access, membership, proofs
from jaxdgp.reports.shared.leak import STRONGER, headline_leak
from jaxdgp.reports.shared.phrases import accuracy_caveats
from jaxdgp.reports.study.budgets import budget_findings
from jaxdgp.reports.study.contests import Contest, contest_finding
from jaxdgp.reports.study.question import both_counts, correlations
from jaxdgp.results.metrics import ACCURACY, RANK
from jaxdgp.results.study import StudyResults

_ACCURACY = Contest(ACCURACY, "higher", "Target accuracy", "generalises best")
_RANK = Contest(RANK, "lower", "Mean rank", "has the most stable features")


def findings(study: StudyResults) -> list[Finding]:
    means = study.means.headline
    accuracy = list(contest_finding(study, _ACCURACY, accuracy_caveats(means)))
    rank = contest_finding(study, _RANK, " The best possible is 1.")
    leaked = membership(means, STRONGER)
    if (leak := headline_leak(means)) is None or leak.is_weak:
        return [*accuracy, leaked, *proofs(means), *rank]
    name = "The share found" if leak.metric.rate else "The best attack's AUC"
    least = contest_finding(study, Contest(leak.metric, "lower", name, "leaks least"), "")
    both, budgets = list(both_counts(study, leak.metric)), list(budget_findings(study))
    return [
        *(both or accuracy),
        leaked,
        *budgets[:1],
        *further_access(means, "views"),
        *proofs(means),
        *further_access(means, "weights"),
        *(accuracy if both else ()),
        *least,
        *budgets[1:],
        *rank,
        *correlations(study, leak.metric),
    ]
