"""Parents of the outcome that come from the data: learnt by pgmpy's search, or wrongly added."""

import math
from collections.abc import Sequence

import numpy as np
from scipy import special

from jaxdgp.errors import import_extra


def bic(columns: np.ndarray, sizes: Sequence[int], node: int, parents: Sequence[int]) -> float:
    """The Bayesian information criterion of one node's table. Higher is better.

    Args:
      columns: ``[nodes, n]`` states.
      sizes: each node's number of states.
    """
    rows = columns.shape[1]
    cells, room = np.zeros(rows, np.int64), 1
    for parent in parents:
        cells, room = cells * sizes[parent] + columns[parent], room * sizes[parent]
        if room > rows:  # Most combinations are empty, so number only those that are not.
            cells, room = np.unique(cells, return_inverse=True)[1], rows
    joint = np.bincount(cells * sizes[node] + columns[node], minlength=room * sizes[node])
    totals = joint.reshape(room, -1).sum(1)
    likelihood = special.xlogy(joint, joint).sum() - special.xlogy(totals, totals).sum()
    parameters = math.prod(sizes[parent] for parent in parents) * (sizes[node] - 1)
    return float(likelihood - 0.5 * math.log(rows) * parameters)


def learnt_parents(columns: np.ndarray, sizes: Sequence[int], node: int) -> list[int]:
    """The node's parents in the whole graph that hill climbing on BIC finds."""
    discovery = import_extra("pgmpy.causal_discovery", "causal", "Learning a structure")
    import pandas as pd
    from pgmpy.structure_score import BaseStructureScore

    class Score(BaseStructureScore):
        """pgmpy's own BIC counts through pandas, which is many times slower."""

        def _local_score(self, variable: int, parents: tuple[int, ...]) -> float:
            # The two directions of an arc tie exactly, and rounding error must not pick one.
            return round(bic(columns, sizes, variable, parents) * 2**10) / 2**10

    # Numbered columns: the search walks through sets, in which the order of text differs by
    # process. It looks at the data only through the score.
    frame = pd.DataFrame(columns[:, :2].T)
    search = discovery.HillClimbSearch(
        scoring_method=Score(frame), return_type="dag", epsilon=0.01, show_progress=False
    )
    return sorted(map(int, search.fit(frame).causal_graph_.predecessors(node)))


def with_extra_parents(
    columns: np.ndarray, sizes: Sequence[int], node: int, parents: Sequence[int], extra: int
) -> list[int]:
    """Adds, one by one, the non-parents that fit best: those that an analyst would mistake."""
    chosen = list(parents)
    for _ in range(extra):
        others = [other for other in range(len(sizes)) if other != node and other not in chosen]
        scores = [bic(columns, sizes, node, [*chosen, other]) for other in others]
        if others:
            chosen.append(others[int(np.argmax(scores))])
    return chosen
