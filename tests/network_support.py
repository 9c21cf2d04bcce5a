"""A small Bayesian network for tests of several packages."""

import jaxdgp
from jaxdgp.config.run import resolve

# Rain and Sprinkler cause Wet, which causes Slip. The tables are not in the nodes' order.
GARDEN = """\
network garden {
}
variable Slip {
  type discrete [ 2 ] { no, yes };
}
variable Wet {
  type discrete [ 3 ] { dry, damp, soaked };
}
variable Rain {
  type discrete [ 2 ] { no, yes };
}
variable Sprinkler {
  type discrete [ 2 ] { off, on };
}
probability ( Slip | Wet ) {
  (dry) 0.95, 0.05;
  (damp) 0.3, 0.7;
  (soaked) 0.1, 0.9;
}
probability ( Wet | Rain, Sprinkler ) {
  (no, off) 0.7, 0.3, 0.0;
  (yes, off) 0.1, 0.6, 0.3;
  (no, on) 0.3, 0.5, 0.2;
  (yes, on) 0.0, 0.2, 0.8;
}
probability ( Rain ) {
  table 0.6, 0.4;
}
probability ( Sprinkler ) {
  table 0.75, 0.25;
}
"""
# By (Rain, Sprinkler), the last changing fastest.
WET = [[0.7, 0.3, 0.0], [0.3, 0.5, 0.2], [0.1, 0.6, 0.3], [0.0, 0.2, 0.8]]


def write_garden(folder, text=GARDEN):
    path = folder / "garden.bif"
    path.write_bytes(text.encode())
    return path


def network_config(network, method="causal", **extra):
    """Keys are given with ``__`` for a dot. A path is the garden."""
    overrides = {"data.network": str(network)}
    if not isinstance(network, str):
        overrides |= {"data.outcome": "Wet", "data.rows": 2000}
    overrides |= {key.replace("__", "."): value for key, value in extra.items()}
    return resolve(jaxdgp.get_config(f"bayes_net:{method}", overrides))
