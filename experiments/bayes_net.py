"""The causal paper's Bayesian networks: by dataset size, noise, network, structure and epsilon.

`run.data.network` and `run.data.outcome` choose what the sweeps of size, noise and epsilon use.

jaxdgp study --config=bayes_net --workdir=runs/bayes_net
"""

from collections.abc import Iterator
from typing import Any

from ml_collections import ConfigDict

from jaxdgp.extend import study_config

# The first outcome has no children. The second has, so an associational model can misuse them.
_OUTCOMES = {
    "child": ("XrayReport", "ChestXray"),
    "sachs": ("Akt", "Mek"),
    "alarm": ("BP", "HR"),
    "water": ("CKNI_12_45", "CKNI_12_30"),
}
_STRUCTURES = {
    "learnt": {"method.structure": "learnt"},
    "extra1": {"method.extra_parents": 1},
    "extra2": {"method.extra_parents": 2},
}
_NEIGHBOURS = {"attacks.neighbours": 3}


def get_config() -> ConfigDict:
    config = study_config("bayes_net", ("causal", "associational"))
    config.variants = (*_sweeps(), *_networks())
    return config


def _causal(name: str, changes: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "methods": ("causal",), **changes}


def _with_control(name: str, data: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Both methods, and the true table on the same rows."""
    yield {"name": name, **data}
    yield _causal(f"{name}-true", {**data, "method.true_table": True})


def _sweeps() -> Iterator[dict[str, Any]]:
    yield {"name": "base", **_NEIGHBOURS}
    yield _causal("base-true", {"method.true_table": True})
    for name, changes in _STRUCTURES.items():
        yield _causal(f"base-{name}", changes)
    yield {"name": "rows2000", "data.rows": 2000, **_NEIGHBOURS}
    for rows in (6000, 20_000):
        yield {"name": f"rows{rows}", "data.rows": rows}
    for noise in (0.1, 0.3, 0.6, 1.0):
        yield from _with_control(f"noise{noise:g}", {"data.rows": 100_000, "data.noise": noise})
    for epsilon in (0.0001, 0.001, 0.003, 0.01, 0.1, 1.0):
        yield _causal(f"epsilon{epsilon:g}", {"method.epsilon": epsilon})


def _networks() -> Iterator[dict[str, Any]]:
    for network, outcomes in _OUTCOMES.items():
        for outcome in outcomes:
            data = {"data.network": network, "data.outcome": outcome}
            if outcome != "XrayReport":  # That one is the base.
                yield from _with_control(f"{network}-{outcome}", data)
        for name, changes in _STRUCTURES.items():
            yield _causal(f"{network}-{outcome}-{name}", data | changes)
