"""Work for a process with simulated devices. Prints its findings as JSON."""

import contextlib
import json
import math
import re
import secrets
import sys

import jax

from jaxdgp.models.nn.ops import force_path
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import make_layout, runs_at_once
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_state import RunState
from tests.support import fit, make_setup, tiny_config

COLLECTIVE = re.compile(
    r"= (.*?) (all-reduce|all-gather|all-to-all|collective-permute|reduce-scatter)(?:-start)?\("
)
# No size of a model divides by it, so a dimension that does is one of examples.
ROWS_PER_DEVICE = 11


def histories(methods):
    secrets.randbits = lambda bits: 1234
    found = {method: fit(make_setup(tiny_config(method)))[0].history for method in methods}
    setups = [make_setup(tiny_config(seed=seed, parallel__devices_per_run=2)) for seed in range(3)]
    found["spread"] = [each.history for each in fit(*setups)]
    mesh, width = make_layout(setups[0], 3)
    found["layout"] = [runs_at_once(setups[0]), *mesh.devices.shape, width]
    found["default"] = make_layout(make_setup(tiny_config()), 1).mesh.devices.shape
    return found


def collectives(cases):
    return {case: crossing(*case.split(":")) for case in cases}


def crossing(model, method, phase):
    """How many values cross between devices in a compiled step."""
    rows = ROWS_PER_DEVICE * jax.device_count()
    extra = {"model__name": model, "data__image_size": 32} if model else {}
    config = tiny_config(method, train__batch_size=rows, **extra)
    if "match_batch_size" in config.method:
        config.method.match_batch_size = rows
    # ResNet-18 as a pod runs it. The CPU's path never sends the taps that only see padding.
    with force_path("accelerator") if model == "resnet18" else contextlib.nullcontext():
        run_state = RunState(make_setup(config))
        if int(phase):
            run_state.phase = int(phase)
            run_state.start_phase()
        layout = make_layout(run_state.setup, 1)
        group = RunGroup([run_state], Feed([run_state.setup], layout.mesh), *layout)
        _, loaded = next(group.stretches(1))
        arguments = (group.state, group.feed.store, loaded, 1, group.numbers)
        text = group.program.run.lower(*arguments).compile().as_text()
    shapes = [
        [int(size) for size in sizes.split(",") if size]
        for result, _ in COLLECTIVE.findall(text)
        for sizes in re.findall(r"\[([\d,]*)\]", result)
    ]
    per_example = [shape for shape in shapes if any(size % ROWS_PER_DEVICE == 0 for size in shape)]
    return {
        "devices": layout.mesh.size,
        "parameters": sum(leaf.size for leaf in jax.tree.leaves(run_state.state.params)),
        "values": sum(map(math.prod, shapes)),
        "values_per_example": sum(map(math.prod, per_example)) / (rows * 3),
    }


if __name__ == "__main__":
    print(
        json.dumps({"histories": histories, "collectives": collectives}[sys.argv[1]](sys.argv[2:]))
    )
