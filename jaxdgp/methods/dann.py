"""DANN: domain-adversarial training, features from which a second network cannot tell the domain.

Ganin et al., Domain-Adversarial Training of Neural Networks, 2016.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from ml_collections import ConfigDict

from jaxdgp.errors import require_range
from jaxdgp.methods.losses.adversarial import reverse_gradient
from jaxdgp.methods.losses.classification import cross_entropy
from jaxdgp.methods.phases.phase import Batch, Initial, Loss, Phase, Start, Step
from jaxdgp.methods.phases.shared import OPTIMISER_SPACE, SearchSpace, require_two_sources
from jaxdgp.types import DataSpec


def default_config() -> ConfigDict:
    return ConfigDict({"penalty_weight": 1.0, "hidden": (100,)})


def search_space() -> SearchSpace:
    return {**OPTIMISER_SPACE, "method.penalty_weight": ("log_uniform", 0.01, 3.0)}


def build(config: ConfigDict, spec: DataSpec) -> tuple[Phase, ...]:
    require_two_sources(config, spec)
    require_range("method.penalty_weight", config.penalty_weight, 0)
    for width in config.hidden:
        require_range("Each of method.hidden", width, 1)

    def init(start: Start) -> Initial:
        # Drawn on the host: each shape would otherwise be a compilation of its own.
        rng = np.random.default_rng(np.asarray(jax.random.key_data(start.key)))
        widths = (len(start.model_params["head"]["kernel"]), *config.hidden, spec.num_sources)
        layers = {
            f"layer{index}": {
                "kernel": rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32),
                "bias": np.zeros(shape[1], np.float32),
            }
            for index, shape in enumerate(itertools.pairwise(widths))
        }
        return Initial(params=layers)

    def loss(step: Step, batch: Batch) -> Loss:
        outputs = step.forward(batch.inputs)
        # The paper's ramp, 2 / (1 + exp(-10 p)) - 1: an untrained adversary gives only noise.
        weight = step.numbers["penalty_weight"] * jnp.tanh(5 * step.progress)
        x = reverse_gradient(outputs.features, weight)
        for index in range(len(step.params)):
            layer = step.params[f"layer{index}"]
            x = (jax.nn.relu(x) if index else x) @ layer["kernel"] + layer["bias"]
        risk = cross_entropy(outputs.logits, batch.labels, batch.mask)
        domain_risk = cross_entropy(x, jnp.broadcast_to(batch.domains, x.shape[:2]), batch.mask)
        metrics = {"cross_entropy": risk, "domain_cross_entropy": domain_risk}
        return Loss(risk + domain_risk, metrics=metrics)

    return (Phase(loss=loss, init=init, numbers={"penalty_weight": config.penalty_weight}),)
