import secrets

import jax
import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import jaxdgp
from jaxdgp.config.run import resolve
from jaxdgp.data.bayes.bif import read_network
from jaxdgp.data.bayes.counts import count, laplace_counts, normalise
from jaxdgp.data.bayes.graph import Graph
from jaxdgp.data.bayes.networks import sample
from jaxdgp.data.bayes.structure import bic, learnt_parents
from jaxdgp.errors import InputError
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.runs.outputs import members, predict_all
from jaxdgp.workflows.runs.sensitivity import neighbouring_rows, sensitivity_measures
from tests.network_support import WET, network_config, write_garden
from tests.support import fit, make_setup


@pytest.fixture(scope="module")
def garden(tmp_path_factory):
    return write_garden(tmp_path_factory.mktemp("network"))


def start(network, **options):
    run_state = RunState(make_setup(network_config(network, **options)))
    run_state.fit()
    return run_state


def table_of(run_state):
    return run_state.kept_variables["params"]["backbone"]["table"]


def test_predictions_are_pgmpys_maximum_likelihood_estimates(garden):
    from pgmpy.models import DiscreteBayesianNetwork

    (run_state,) = fit(make_setup(network_config(garden)))
    dataset, rows = run_state.setup.dataset, run_state.setup.rows
    graph = Graph.from_encoding(dataset.encoding)
    frame = pd.DataFrame(graph.states_of(dataset.inputs), columns=graph.nodes)
    frame["Wet"] = dataset.labels
    model = DiscreteBayesianNetwork([("Rain", "Wet"), ("Sprinkler", "Wet")])
    cpd = model.fit(frame.iloc[rows]).get_cpds("Wet")
    wanted = cpd.values[:, frame[cpd.variables[1]], frame[cpd.variables[2]]].T
    np.testing.assert_allclose(special.softmax(predict_all(run_state).logits, 1), wanted, atol=1e-6)
    np.testing.assert_array_equal(np.flatnonzero(members(run_state)), rows)


@pytest.mark.parametrize(
    ("name", "bayes"), [("child", 0.769), ("sachs", 0.808), ("alarm", 0.822), ("water", 0.545)]
)
def test_it_is_within_a_point_of_the_best_possible_at_60000_rows(data_dir, name, bayes):
    run_state = start(name)
    dataset = run_state.setup.dataset
    graph = Graph.from_encoding(dataset.encoding)
    parents = graph.states_of(dataset.inputs)[:, graph.parents]
    cells = np.ravel_multi_index(parents.T, graph.sizes[graph.parents])
    fitted, true = (
        table[cells].argmax(1) == dataset.labels
        for table in (table_of(run_state), np.array(graph.table))
    )
    unseen, shifted = dataset.rows("P", "test"), dataset.rows("P*", "test")
    assert fitted[unseen].mean() == pytest.approx(bayes, abs=0.01)
    assert fitted[shifted].mean() == pytest.approx(true[shifted].mean(), abs=0.01)


def test_counting_maps_over_seeds_and_an_unseen_combination_gets_the_overall_frequencies():
    inputs = np.eye(3, dtype=np.float32)[[[0, 0, 0, 2], [1, 1, 1, 1]]]
    labels = np.array([[0, 0, 1, 1], [0, 1, 1, 1]])
    tables = jax.vmap(lambda x, y: normalise(count(x, y, np.arange(3.0), (3, 2))))(inputs, labels)
    np.testing.assert_allclose(tables[0], [[2 / 3, 1 / 3], [0.5, 0.5], [0, 1]], rtol=1e-6)
    np.testing.assert_allclose(tables[1], [[0.25, 0.75]] * 3)
    np.testing.assert_allclose(normalise(np.zeros((2, 4))), 0.25)


def test_the_true_table_depends_on_no_row(garden):
    run_state = start(garden, method__true_table=True)
    np.testing.assert_allclose(table_of(run_state)[:4], WET, rtol=1e-6)


def test_laplace_noise_has_the_scale_that_changing_one_row_needs():
    noise = laplace_counts(np.full((100, 200), 10_000), 0.02, np.random.default_rng(0)) - 10_000
    assert stats.kstest(noise.ravel(), stats.laplace(scale=2 / 0.02).cdf).pvalue > 0.01
    empty = laplace_counts(np.zeros((100, 200)), 0.02, np.random.default_rng(0))
    assert empty.min() == 0
    assert np.mean(empty > 0) == pytest.approx(0.5, abs=0.02)


def test_laplace_noise_comes_from_the_secret_and_not_from_the_seed(garden, monkeypatch):
    first, second = (start(garden, method__epsilon=0.1) for _ in range(2))
    assert not np.array_equal(table_of(first), table_of(second))
    assert first.declared["metrics"]["privacy/epsilon"] == 0.1
    assert "privacy/epsilon" not in start(garden).declared["metrics"]
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1234)
    np.testing.assert_array_equal(*(table_of(start(garden, method__epsilon=0.1)) for _ in range(2)))


def test_the_score_is_pgmpys_bic_and_the_search_ends_where_no_parent_helps(garden):
    from pgmpy.structure_score import BIC

    network = read_network(garden)
    columns = sample(network, [0], 5000)[0].T.astype(int)
    sizes, score = list(map(len, network.states)), BIC(pd.DataFrame(columns.T).astype("category"))
    for node, parents in [(2, ()), (2, (0, 1)), (3, (2,)), (0, (1, 2, 3))]:
        assert bic(columns, sizes, node, parents) == pytest.approx(score.local_score(node, parents))
    wet = network.names.index("Wet")
    found = learnt_parents(columns, sizes, wet)
    for dropped in found:
        rest = [node for node in found if node != dropped]
        assert score.local_score(wet, tuple(found)) > score.local_score(wet, tuple(rest))


def test_learning_finds_and_reports_a_plain_parent(data_dir):
    run_state = start("child", data__rows=10_000, method__structure="learnt")
    assert "Parents used: ChestXray. Not true parents: none." in run_state.declared["notes"][-1]


def test_an_extra_parent_helps_on_p_but_not_on_its_shift(garden):
    right, wrong = start(garden), start(garden, method__extra_parents=1)
    assert "Not true parents: Slip." in wrong.declared["notes"][-1]
    assert wrong.declared["metrics"]["structure/extra_parents"] == 1
    dataset = right.setup.dataset
    chances = [special.softmax(predict_all(each).logits, 1) for each in (right, wrong)]
    scores = [each[np.arange(len(each)), dataset.labels].clip(1e-3) for each in chances]
    gain = np.log(scores[1] / scores[0])
    assert gain[dataset.rows("P", "test")].mean() > 0.1 > gain[dataset.rows("P*", "test")].mean()


def test_measured_sensitivity_is_that_of_recounting_by_hand(garden):
    (run_state,) = fit(make_setup(network_config(garden, attacks__neighbours=3)))
    setup, dataset = run_state.setup, run_state.setup.dataset
    graph = Graph.from_encoding(dataset.encoding)
    cells = graph.states_of(dataset.inputs)[:, graph.parents] @ [2, 1]

    def table(rows):
        return pd.crosstab(cells[rows], dataset.labels[rows], normalize="index").to_numpy()

    neighbours = neighbouring_rows(setup, 3)
    assert [np.sum(rows != setup.rows) for rows in neighbours] == [1, 1, 1]
    moves = np.abs([table(rows) - table(setup.rows) for rows in neighbours])
    (weights, outputs, *control), (note,) = sensitivity_measures(run_state)
    assert [each.value for each in control] == [0, 0]
    assert weights.value == pytest.approx(moves.sum((1, 2)).max(), rel=1e-3)
    assert outputs.value == pytest.approx(moves.sum(2).max(), rel=1e-3)
    assert "lower estimate" in note


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method__epsilon": 1.0, "method__structure": "learnt"}, "not a choice of parents"),
        ({"method__epsilon": 1.0, "method__extra_parents": 1}, "not a choice of parents"),
        ({"method__epsilon": 0.0}, "method.epsilon must be at least"),
        ({"method__true_table": True, "method__extra_parents": 1}, "fits nothing"),
        ({"method__extra_parents": 2}, "method.extra_parents must be from 0 to 1"),
        ({"model__rows": 3}, "'Wet' have 4 combinations"),
        ({"model__name": "mlp"}, "fills model.name=count_table"),
    ],
)
def test_bad_options_are_refused_before_any_work(garden, options, message):
    with pytest.raises(InputError, match=message):
        make_setup(network_config(garden, **options))


def test_it_refuses_data_without_a_graph():
    with pytest.raises(InputError, match="needs a causal graph"):
        make_setup(resolve(jaxdgp.get_config("digits:causal", {"data.per_domain": 42})))
