"""Rows of a Bayesian network P, and of a shift P* that keeps only the outcome's mechanism.

Tople, Sharma and Nori, Alleviating Privacy Attacks via Causal Learning, 2020. The four networks
are from Scutari's bnlearn repository.
"""

from pathlib import Path
from typing import Any

import numpy as np
from ml_collections import ConfigDict
from ml_collections.config_dict import placeholder

from jaxdgp.data.bayes.bif import read_network
from jaxdgp.data.bayes.graph import KEY, Graph
from jaxdgp.data.bayes.networks import Network, sample
from jaxdgp.data.folders import data_folder
from jaxdgp.data.tables.table import Table
from jaxdgp.data.tabular.kinds import categories
from jaxdgp.errors import InputError, require_choice, require_range, unknown
from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, VAL, Dataset

# Each network's default outcome. None of these has children.
OUTCOMES = {"child": "XrayReport", "sachs": "Akt", "alarm": "BP", "water": "CKNI_12_45"}
SOURCE, TARGET = "P", "P*"
_MOST_TARGET_ROWS = 30_000
_MOST_INPUT_BYTES = 4 << 30
_DEFAULT_ATTRIBUTES = 2


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "network": "child",
            "outcome": placeholder(str),
            "rows": 60_000,
            # How far P*'s tables move towards random ones. 1 redraws them.
            "noise": 1.0,
            # The nodes to infer from a model's outputs. By default, the nearest two non-parents.
            "attributes": (),
        }
    )


def domain_names(config: ConfigDict) -> tuple[str, ...]:
    return SOURCE, TARGET


def files(config: ConfigDict) -> list[Path]:
    if config.network not in OUTCOMES:
        path = Path(config.network).expanduser()
        if not path.exists() and not path.suffix and len(path.parts) == 1:
            hint = unknown("network", config.network, OUTCOMES)
            raise InputError(f"{hint} Or give the path of a BIF file.")
        return [path]
    plain = data_folder() / "bayes_nets" / f"{config.network}.bif"
    for path in (plain, plain.with_suffix(".bif.gz")):
        if path.is_file():
            return [path]
    raise InputError(
        f"There is no {path}. Fetch {path.name} from https://www.bnlearn.com/bnrepository/ and put "
        "it there, or point JAXDGP_DATA_DIR at a folder that has it."
    )


def load(config: ConfigDict) -> Dataset:
    require_range("data.noise", config.noise, 0, 1)
    (path,) = files(config)
    network = read_network(path)
    outcome = _outcome(config, network)
    features = sum(map(len, network.states)) - len(network.states[outcome])
    require_range("data.rows", config.rows, 50, _MOST_INPUT_BYTES // (4 * features))
    attributes = _attributes(config, network, outcome)

    shifted = network.shifted(outcome, config.noise, generator(config.seed, "tables"))
    sizes = {
        SOURCE: _split_sizes(config.rows),
        TARGET: _split_sizes(min(config.rows, _MOST_TARGET_ROWS)),
    }
    parts = [
        sample(each, [int(generator(config.seed, name).integers(2**32))], sum(sizes[name]))[0]
        for name, each in ((SOURCE, network), (TARGET, shifted))
    ]
    states = np.concatenate(parts)
    graph = Graph.of(network, outcome)
    title = f"{path.name.partition('.')[0]} network, predicting {graph.outcome}"
    return Dataset(
        inputs=graph.one_hot(np.delete(states, outcome, 1)),
        labels=states[:, outcome].astype(np.int32),
        domains=np.repeat(list(sizes), list(map(len, parts))),
        splits=np.concatenate([np.repeat([TRAIN, TEST, VAL], each) for each in sizes.values()]),
        ids=np.arange(len(states)),
        attributes={
            network.names[node]: np.array(network.states[node])[states[:, node]]
            for node in attributes
        },
        class_names=network.states[outcome],
        sources=(SOURCE,),
        targets=(TARGET,),
        target_objects="fresh",
        encoding=_encoding(graph),
        title=title,
        notes=(_describe(network, outcome, config.noise),),
    )


def _split_sizes(rows: int) -> tuple[int, int, int]:
    """Training and test rows, 60:40, and validation rows on top of those."""
    train = round(0.6 * rows)
    return train, rows - train, min(max(train // 10, 10), 2000)


def _outcome(config: ConfigDict, network: Network) -> int:
    name = config.outcome or OUTCOMES.get(config.network)
    if name is None:
        raise InputError(f"Set data.outcome to the node to predict: {', '.join(network.names)}.")
    require_choice("data.outcome", name, network.names)
    node = network.names.index(name)
    if len(network.states[node]) < 2 or len(network.names) < 2:
        raise InputError(f"The outcome '{name}' needs two states, and another node to go by.")
    return node


def _attributes(config: ConfigDict, network: Network, outcome: int) -> list[int]:
    if config.attributes:
        others = [name for node, name in enumerate(network.names) if node != outcome]
        for name in config.attributes:
            require_choice("node in data.attributes:", name, others)
        return [network.names.index(name) for name in config.attributes]
    nearest = [outcome]
    for node in nearest:
        nearest += [
            n for n in (*network.children(node), *network.parents[node]) if n not in nearest
        ]
    barred = (outcome, *network.parents[outcome])
    # Every dataset has an attribute called "domain" already.
    usable = (n for n in nearest if n not in barred and network.names[n] != "domain")
    return list(usable)[:_DEFAULT_ATTRIBUTES]


def _describe(network: Network, outcome: int, noise: float) -> str:
    parents, children = (
        ", ".join(network.names[node] for node in nodes) or "none"
        for nodes in (network.parents[outcome], network.children(outcome))
    )
    change = "redrawn" if noise == 1 else f"moved {noise:.0%} of the way to a random one"
    return (
        f"The outcome is {network.names[outcome]} (parents: {parents}; children: {children}). "
        f"P* keeps its table, and has every other {change}."
    )


def _encoding(graph: Graph) -> dict[str, Any]:
    """The graph, and a table's encoding, so that `predict` reads a column for each node."""
    levels = {
        node: categories(Table(node, {"state": np.array(states)}), "state").tolist()
        for node, states in zip(graph.nodes, graph.states, strict=True)
    }
    numbers: dict[str, list[Any]] = {key: [] for key in ("columns", "median", "mean", "scale")}
    table = {"id": None, "columns": list(graph.nodes), "numbers": numbers, "categories": levels}
    return {KEY: dict(vars(graph)), **table}
