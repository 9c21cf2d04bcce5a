"""Checks what a study runs beyond one training: features, fleets and the attacks."""

import tempfile
from collections.abc import Iterator

import jax
import numpy as np

from jaxdgp.config.attacks import attack_defaults
from jaxdgp.config.run import get_config, resolve
from jaxdgp.evaluation.attackers import load_attacks
from jaxdgp.evaluation.fleets.scores import WithReferences, sets_of
from jaxdgp.evaluation.panels import Panels
from jaxdgp.evaluation.references import paired_halves, reference_parts
from jaxdgp.evaluation.roc import roc_statistics
from jaxdgp.models.frozen.extractor import Extractor
from jaxdgp.models.nn.ops import force_path
from jaxdgp.storage import files
from jaxdgp.timing import Row
from jaxdgp.training.fit import fit_all
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from jaxdgp.workflows.certify.agreement import compare, the_cpu
from jaxdgp.workflows.certify.check import Check
from jaxdgp.workflows.fleets.folder import execute_fleets
from jaxdgp.workflows.fleets.models import ModelFiles
from jaxdgp.workflows.fleets.training import model_setups
from jaxdgp.workflows.runs.outputs import predict_all
from jaxdgp.workflows.runs.run import Job, Run

# The attacks multiply in full precision everywhere.
_ATTACK_TOLERANCE = 1e-3


def frozen_features() -> Row:
    """A ResNet-50's, in batches over the devices, against one plain call on the CPU."""
    setup, cpu = synthetic_setup("resnet50", per_domain=5), the_cpu()
    extractor, images = Extractor(setup.config.model, setup.spec), setup.dataset.inputs
    found = extractor(images)
    with jax.default_device(cpu), force_path("cpu"):
        expected = np.asarray(jax.jit(extractor.features)(extractor.variables, images))
    return compare(np.broadcast_to(expected.mean(0), expected.shape), expected, found)


def fleet_against_one_model() -> Row:
    """Through a folder, on all devices and hosts. Its last model is then trained alone."""
    keys = {"data.per_domain": 100, "train.epochs": 3, "train.keep": "last"}
    keys |= {"attacks.steps": 0, "attacks.reference_models": 0, "parallel.devices_per_run": 1}
    with tempfile.TemporaryDirectory() as name:
        job = Job("fleet", resolve(get_config("digits", keys)), files.as_path(name), fleet=6)
        (outcome,) = execute_fleets([job])
        if outcome.cause:
            raise outcome.cause
        setup = Run(job).setup
        found = hosts.from_leader(lambda: ModelFiles(job, setup).read(5).logits.tolist())
    (alone,) = fit_all(model_setups(setup, [5]), "Training")
    expected = predict_all(alone).logits
    return {"hosts": hosts.count(), **compare(0 * expected, expected, np.array(found))}


def attacks_against_numpy() -> Row:
    """The compiled attacks and curves of a fleet, against those of one model on the host."""
    rng, labels = np.random.default_rng(0), np.arange(4000) % 2
    member = paired_halves(labels, 8, 0)
    margins = (2 * rng.normal(size=len(labels)) + rng.normal(member)).astype(np.float32)
    attacks = {each.name: each for each in load_attacks(attack_defaults(), audit=False)}
    parts = {"labels": labels, "margins": margins[0], "online": True}
    sets = sets_of(4)
    by_row = WithReferences([attacks["lira"]], margins, member, labels)
    lira = np.asarray(by_row.scores(*sets)[attacks["lira"], True])
    pairs = [(attacks["lira"].score(parts | reference_parts(margins[2:], member[2:])), lira[0])]
    logits = [np.eye(2)[labels] * each[:, None] for each in margins]
    panels = Panels(labels, logits, member, fitting=np.arange(len(labels)) < 2000)
    for name in ("rmia", "fitted"):
        one, many = (panels.scores(attacks[name], True, *each) for each in ([sets[0][:1]], sets))
        pairs.append((one, np.asarray(many)[:2]))
    weights = np.where(member, 1, -1).astype(np.float32)
    curves = []
    for path in ("cpu", "accelerator"):
        with force_path(path):
            curves.append(roc_statistics(lira, weights).auc - 0.5)
    rows = (compare(0 * np.asarray(a), a, b, _ATTACK_TOLERANCE) for a, b in (*pairs, curves))
    return max(rows, key=lambda row: np.nan_to_num(row["error"], nan=np.inf))


def checks() -> Iterator[Check]:
    yield Check("frozen features against the CPU's", frozen_features)
    yield Check("a fleet against one model", fleet_against_one_model)
    yield Check("the attacks against NumPy's", attacks_against_numpy)
