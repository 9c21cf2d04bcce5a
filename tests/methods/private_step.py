"""Measures DP-SGD through the compiled step that trains. As a program, it prints JSON."""

import dataclasses
import json

import jax
import numpy as np
from scipy import special

from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_state import RunState
from tests.support import make_setup, tiny_config

NOISE = 1.7


def _run_state(noise, unit, clip_norm):
    """Logistic regression under plain SGD at rate 1, so that a step shows its gradient."""
    config = tiny_config(
        "dp_sgd",
        model__hidden=(),
        optim__learning_rate=1.0,
        optim__momentum=0.0,
        optim__weight_decay=0.0,
        method__noise_multiplier=noise,
        method__clip_norm=clip_norm,
        method__secret_noise=False,
        method__unit=unit,
    )
    return RunState(make_setup(config))


def _flat(params):
    head = params["model"]["head"]
    return np.concatenate([np.ravel(head["kernel"]), np.ravel(head["bias"])]).astype(float)


def _step_sum(run_state, plan, at, expected):
    """The noisy sum that step ``at`` of ``plan`` applies to the first weights."""
    run_state.sample_epoch, run_state.step = lambda step: plan, at
    run_state.state = run_state.state._replace(index=np.int32(at))
    layout = make_layout(run_state.setup, 1)
    group = RunGroup([run_state], Feed([run_state.setup], layout.mesh), *layout)
    group.dispatch(*next(group.stretches(at + 1)))
    return expected * (_flat(run_state.state.params) - _flat(group.state.params))


def _by_hand(run_state, plan, at, width):
    """Each drawn unit's gradient, in NumPy."""
    setup, head = run_state.setup, run_state.state.params["model"]["head"]
    image, gradients = setup.dataset.image, []
    for rows, mask in zip(
        *(a[at].reshape(-1, width) for a in (plan.inputs, plan.mask)), strict=True
    ):
        if mask.any():
            x = setup.dataset.inputs[setup.rows[rows[mask]]].reshape(mask.sum(), -1)
            x = (x / 255 - image.mean[0]) / image.std[0]
            errors = special.softmax(x @ head["kernel"] + head["bias"], 1)
            errors -= np.eye(10)[setup.sources.labels[rows[mask]]]
            gradients.append(np.concatenate([(x.T @ errors).ravel(), errors.sum(0)]))
    return np.array(gradients)


def measure(unit):
    width, expected = {"largest": (3, 8), "row": (1, 24)}[unit]
    probe = _run_state(0.0, unit, 1.0)
    plan = probe.sample_epoch()
    # The fullest step, which spills into a second chunk.
    at = int(plan.mask.sum((1, 2)).argmax())
    gradients = _by_hand(probe, plan, at, width)
    norms = np.linalg.norm(gradients, axis=1)
    clip_norm = float(np.median(norms))
    quiet, noisy = (_run_state(noise, unit, clip_norm) for noise in (0.0, NOISE))
    whole = _step_sum(quiet, plan, at, expected)
    moves = []
    for place in np.flatnonzero(plan.mask[at].reshape(-1, width).any(1)):
        mask = plan.mask.copy()
        mask[at].reshape(-1, width)[place] = False
        without = _step_sum(quiet, dataclasses.replace(plan, mask=mask), at, expected)
        moves.append(np.linalg.norm(whole - without) / clip_norm)
    nobody = dataclasses.replace(plan, mask=np.zeros_like(plan.mask))
    noise = (_step_sum(noisy, plan, at, expected) - whole) / clip_norm
    another = _step_sum(noisy, nobody, (at + 1) % len(plan.mask), expected) / clip_norm
    wanted = np.minimum(1, clip_norm / norms) @ gradients
    return {
        "devices": make_layout(quiet.setup, 1).mesh.size,
        "chunks": len(norms) / expected,
        "error": np.linalg.norm(whole - wanted) / clip_norm,
        "moves": moves,
        "wanted_moves": np.minimum(1, norms / clip_norm).tolist(),
        "noise": noise.tolist(),
        "noise_of_an_empty_step": another.tolist(),
    }


if __name__ == "__main__":
    assert jax.device_count() > 1
    print(json.dumps({unit: measure(unit) for unit in ("largest", "row")}))
