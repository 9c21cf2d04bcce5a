import numpy as np

from jaxdgp.evaluation.attackers import trusted
from jaxdgp.evaluation.references import reference_members
from jaxdgp.types import Dataset, References


def dataset_of(p):
    columns = {name: getattr(p, name) for name in ("labels", "domains", "splits", "ids", "objects")}
    return Dataset(
        inputs=p.logits, class_names=p.class_names, sources=("a", "b"), targets=("c",), **columns
    )


def references_of(p, member):
    noise = np.random.default_rng(1).normal(size=(len(member), *p.logits.shape))
    return References(logits=p.logits + noise, member=member)


def named(leakage, contrast):
    return {attack.name: values for attack, values in leakage.scores[contrast].items()}


def attacks_on(leakage):
    return {
        name: {attack.name for attack in scores if "references" in attack.needs}
        for name, scores in leakage.scores.items()
    }


def test_pairs_train_on_complementary_halves_of_source_objects(grid):
    p = grid()
    member = reference_members(dataset_of(p), 6, seed=3)
    pool = (p.domains != "c") & (p.splits != "val")
    assert (member[::2] ^ member[1::2] == pool).all()
    assert (member.sum(1) == pool.sum() / 2).all()
    assert (member[:, p.domains == "a"] == member[:, p.domains == "b"]).all()
    assert len(np.unique(member, axis=0)) == 6
    assert (reference_members(dataset_of(p), 2, seed=3) == member[:2]).all()


def test_online_attacks_run_on_iid_and_offline_ones_elsewhere(grid, attack):
    p = grid()
    leakage = attack(p, references=references_of(p, reference_members(dataset_of(p), 4, 0)))
    offline = {"lira_offline", "rmia"}
    assert attacks_on(leakage) == {"ood": offline, "iid": {"lira", *offline}, "shift": offline}
    assert not np.array_equal(*(named(leakage, name)["rmia"] for name in ("iid", "ood")))
    assert not leakage.biased


def test_references_trained_on_other_data_allow_only_offline_attacks(grid, attack):
    p = grid()
    leakage = attack(p, references=references_of(p, np.zeros((3, len(p.labels)), bool)))
    assert attacks_on(leakage)["iid"] == {"lira_offline", "rmia"}


def test_a_model_is_never_its_own_reference(grid, attack):
    p = grid(leak=1)
    others = references_of(p, reference_members(dataset_of(p), 4, 0))
    with_itself = References(
        logits=np.concatenate([others.logits, [p.logits]]),
        member=np.concatenate([others.member, [p.member]]),
    )
    leakage = attack(p, references=with_itself)
    assert leakage.measures == attack(p, references=others).measures
    assert any("never its own reference" in note for note in leakage.notes)


def test_references_that_favour_members_are_not_trusted(grid, attack):
    p = grid()
    member = np.random.default_rng(0).random((8, len(p.labels))) < np.where(p.member, 0.7, 0.4)
    leakage = attack(p, references=references_of(p, member))
    assert any("give membership away" in note for note in leakage.notes)
    assert "lira" in named(leakage, "iid")
    fair = {attack.name for attack in trusted(leakage.scores["iid"], leakage.biased)}
    assert fair == {"loss", "scaled_loss", "entropy", "modified_entropy"}
    assert {attack.name for attack in leakage.best["iid"].values()} <= fair
