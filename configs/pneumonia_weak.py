"""`pneumonia_sites` with a weaker cue, which leaves ERM near the paper's accuracy on the target.

jaxdgp train --config=pneumonia_weak:hybrid --workdir=runs/pneumonia_weak_one
"""

from ml_collections import ConfigDict

import jaxdgp


def get_config(method: str = "erm") -> ConfigDict:
    config = jaxdgp.get_config(f"pneumonia_sites:{method}", {"name": "pneumonia_weak"})
    config.data.shift_share = 0.99  # Set by ERM's accuracy on the target alone.
    if method == "hybrid":
        config.optim.learning_rate = 0.001  # As for MatchDG: at the default, the loss can turn NaN.
    return config
