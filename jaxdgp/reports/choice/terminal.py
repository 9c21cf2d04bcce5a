"""What `jaxdgp choose` prints when it ends."""

import textwrap

from jaxdgp.reports.choice import words
from jaxdgp.reports.render import text
from jaxdgp.results.choice import ChoiceResults
from jaxdgp.results.rows import Values


def summary(choice: ChoiceResults, final: Values) -> str:
    """The candidates, and the card's findings. ``final`` holds the exported model's results."""
    score = words.SCORES[choice.family]
    width = max(len(each.name) for each in choice.candidates)
    lines = [f"{'Candidate':<{width}}  {score:>{len(score)}}  leakage"]
    lines += [
        f"{each.name:<{width}}  {100 * each.values[choice.metric].value:>{len(score)}.1f}  "
        f"{100 * each.found.value:>7.1f}  {words.outcome(choice, each)}"
        for each in choice.candidates
    ]
    sentences = [*words.findings(choice, final), *words.warnings(choice, final)]
    paragraphs = (text.one_line(" ".join(each)).replace("`", "") for each in sentences)
    return "\n\n".join(["\n".join(lines), *(textwrap.fill(each, 100) for each in paragraphs)])
