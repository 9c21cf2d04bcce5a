import gzip

import numpy as np
import pytest

from jaxdgp.data.bayes.bif import read_network
from jaxdgp.data.bayes.graph import Graph
from jaxdgp.data.bayes.networks import sample
from jaxdgp.data.load import load_dataset
from jaxdgp.errors import InputError
from tests.network_support import WET, network_config, write_garden


@pytest.mark.parametrize(
    "name", ["child", "sachs", "alarm", pytest.param("water", marks=pytest.mark.slow)]
)
def test_sampled_marginals_agree_with_exact_inference(data_dir, name):
    from pgmpy.inference import VariableElimination
    from pgmpy.readwrite import BIFReader

    path, rows = data_dir / "bayes_nets" / f"{name}.bif.gz", 200_000
    model = BIFReader(string=gzip.decompress(path.read_bytes()).decode()).get_model()
    exact, network = VariableElimination(model), read_network(path)
    (states,) = sample(network, [0], rows)
    for node, label in enumerate(network.names):
        marginal = exact.query([label], show_progress=False)
        assert tuple(marginal.state_names[label]) == network.states[node]
        wanted = marginal.values / marginal.values.sum()
        found = np.bincount(states[:, node], minlength=len(wanted)) / rows
        assert np.all(np.abs(found - wanted) <= 4.5 * np.sqrt(wanted * (1 - wanted) / rows) + 1e-9)


def test_seeds_drawn_together_equal_seeds_drawn_alone_and_more_rows_extend_fewer(tmp_path):
    network = read_network(write_garden(tmp_path))
    together = sample(network, [3, 4], 40_000)
    np.testing.assert_array_equal(together[1, :100], sample(network, [4], 100)[0])
    assert np.mean(together[0] != together[1]) > 0.3
    assert np.mean(together[0, : 2**14] != together[0, 2**14 : 2**15]) > 0.3


@pytest.mark.parametrize("noise", [0.0, 0.4, 1.0])
def test_a_shift_moves_every_table_but_the_outcomes(tmp_path, noise):
    network = read_network(write_garden(tmp_path))
    wet = network.names.index("Wet")
    moved, redrawn = (network.shifted(wet, n, np.random.default_rng(0)) for n in (noise, 1.0))
    for node, (old, new) in enumerate(zip(network.tables, moved.tables, strict=True)):
        np.testing.assert_allclose(new.sum(1), 1)
        np.testing.assert_allclose(new - old, noise * (redrawn.tables[node] - old), atol=1e-12)
        assert np.array_equal(old, new) == (node == wet or not noise)


def test_both_domains_follow_the_outcomes_table_and_differ_in_their_inputs(tmp_path):
    dataset = load_dataset(network_config(write_garden(tmp_path), data__rows=30_000).data)
    assert [len(dataset.rows("P", split)) for split in ("train", "test")] == [18_000, 12_000]
    graph = Graph.from_encoding(dataset.encoding)
    assert "Wet" not in graph.nodes
    states = dict(zip(graph.nodes, graph.states_of(dataset.inputs).T, strict=True))
    assert list(dataset.attributes) == ["Slip"]
    np.testing.assert_array_equal(dataset.attributes["Slip"] == "yes", states["Slip"])
    cells, mixes = 2 * states["Rain"] + states["Sprinkler"], []
    for domain in ("P", "P*"):
        counts, own = np.zeros((4, 3)), dataset.domains == domain
        np.add.at(counts, (cells[own], dataset.labels[own]), 1)
        totals, wanted = counts.sum(1, keepdims=True), np.array(WET)
        assert np.all(np.abs(counts - totals * wanted) <= 4 * np.sqrt(totals * wanted))
        mixes.append(totals / totals.sum())
    assert np.abs(mixes[0] - mixes[1]).sum() > 0.1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"data__outcome": "Wett"}, "Unknown data.outcome 'Wett'. Did you mean 'Wet'"),
        ({"data__outcome": "None"}, "Set data.outcome to the node to predict: .*Wet"),
        ({"data__attributes": "Wet"}, "Unknown node in data.attributes: 'Wet'"),
        ({"data__network": "alram"}, "Did you mean 'alarm'.*path of a BIF file"),
        ({"data__network": "child"}, "There is no .*child.bif.gz. Fetch"),
        ({"data__noise": 1.5}, "data.noise must be from 0 to 1"),
        ({"data__rows": 10**10}, "data.rows must be from 50 to"),
    ],
)
def test_bad_options_are_refused(tmp_path, monkeypatch, change, message):
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match=message):
        load_dataset(network_config(write_garden(tmp_path), **change).data)
