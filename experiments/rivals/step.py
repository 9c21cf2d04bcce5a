"""PyTorch's training step, from the weights and on the batches of one of ours."""

import jax
import numpy as np
import torch
from ml_collections import ConfigDict
from torch import Tensor
from torch.nn import functional

from jaxdgp.data.transforms.images import prepare
from jaxdgp.errors import InputError, require_choice
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.runtime.mesh import fetch

from .models import BACKBONES, Classifier, as_state_dict

METHODS = ("erm", "irm", "csd", "random_match", "perfect_match")


def torch_version() -> str:
    return str(torch.__version__)


def torch_device() -> str:
    """The device that JAX is using, so that the two meet on equal terms."""
    backend = jax.default_backend()
    if backend == "cpu":
        return "cpu"
    if backend != "gpu" or not torch.cuda.is_available():
        raise InputError(
            f"JAX is on a {backend.upper()} that this PyTorch cannot use. Install a build that "
            "can, or compare on the CPU with JAX_PLATFORMS=cpu."
        )
    torch.set_float32_matmul_precision("high")  # TF32, as JAX multiplies there.
    return "cuda"


class RivalStep:
    """Calling it is a `Work`: the steps of the same stretch as ``ours``.

    It is handed resized, normalised batches, while our step gathers and prepares its own.

    Args:
      mode: ``eager``; ``tuned``, which is channels-last with the fused optimiser; or ``compiled``,
        which adds bfloat16 autocast and `torch.compile`.
    """

    def __init__(self, ours: BareStep, mode: str) -> None:
        setup, self._device = ours.setup, torch_device()
        config, spec = setup.config, setup.dataset.spec
        self._method, self._length = config.method, ours.group.length
        self._autocast = mode == "compiled"
        # As XLA does. A loss near zero would otherwise slow PyTorch with subnormal numbers.
        torch.set_flush_denormal(True)
        torch.backends.cudnn.benchmark = mode != "eager"
        layout = torch.contiguous_format if mode == "eager" else torch.channels_last

        state = jax.tree.map(lambda array: array[0], fetch(ours.group.state))
        self._index = int(state.index)
        backbone = BACKBONES[config.model.name](config.model, spec.input_shape)
        self.model = Classifier(backbone, spec.num_classes)
        self.model.load_state_dict(as_state_dict(state.variables()))
        self.model.to(self._device, memory_format=layout)
        self._forward = torch.compile(self.model) if mode == "compiled" else self.model
        self.params = {
            name: torch.tensor(value, device=self._device, requires_grad=True)
            for name, value in (state.params["method"] or {}).items()
        }
        self._optimiser = torch.optim.SGD(
            [*self.model.parameters(), *self.params.values()],
            config.optim.learning_rate,
            config.optim.momentum,
            weight_decay=config.optim.weight_decay,
            nesterov=config.optim.momentum > 0,
            fused=None if mode == "eager" else True,
        )
        self.batches = []
        for rows, labels in zip(ours.plan.inputs[0], ours.plan.labels[0], strict=True):
            stored = setup.dataset.take(setup.rows[np.ravel(rows)])
            inputs = torch.tensor(np.asarray(prepare(stored, spec.image)), device=self._device)  # type: ignore[arg-type]
            if spec.image is not None:
                inputs = inputs.permute(0, 3, 1, 2).clone(memory_format=layout)
            self.batches.append((inputs, torch.tensor(labels, device=self._device).long()))
        self.losses: list[float] = []

    def __call__(self) -> int:
        # Reading the losses only at the end lets a GPU run ahead, and then waits for it.
        self.losses = torch.stack([self._step(*batch) for batch in self.batches]).tolist()
        return len(self.batches)

    def _step(self, inputs: Tensor, labels: Tensor) -> Tensor:
        self._optimiser.zero_grad()
        with torch.autocast(self._device, torch.bfloat16, enabled=self._autocast):
            outputs = self._forward(inputs)
        features, logits = (each.float().unflatten(0, labels.shape) for each in outputs)
        loss = self._loss(features, logits, labels)
        loss.backward()
        self._optimiser.step()
        self._index += 1
        return loss.detach()

    def _loss(self, features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
        method, risk = self._method, _cross_entropy(logits, labels)
        if method.name == "erm":
            return risk
        if method.name == "csd":
            return risk + self._specific_loss(features, logits, labels)
        if method.name == "irm":
            started = self._index // self._length.steps_per_epoch >= method.penalty_start_epoch
            weight = method.penalty_weight if started else method.early_penalty_weight
            return (risk + weight * _irm_penalty(logits, labels)) / max(weight, 1.0)
        matched = logits if method.layer == "logits" else features
        ramp = (self._index + 1) / self._length.steps
        return risk + method.penalty_weight * ramp * _match_penalty(matched)

    def _specific_loss(self, features: Tensor, logits: Tensor, labels: Tensor) -> Tensor:
        params = self.params
        specific = torch.einsum("rdf,kfc->rdkc", features, params["kernels"]) + params["biases"]
        mixed = torch.einsum("rdkc,dk->rdc", specific, params["embeddings"].tanh())
        mixed = mixed + params["common_weight"].tanh() * logits
        heads = torch.cat([self.model.head.weight.T[None], params["kernels"]])
        gram = torch.einsum("afc,bfc->cab", heads, heads)
        off_diagonal = gram * (1 - torch.eye(len(heads), device=self._device))
        return _cross_entropy(mixed, labels) + off_diagonal.square().mean()


def check_rival(config: ConfigDict) -> None:
    """Refuses a run whose step `RivalStep` would not reproduce."""
    torch_device()
    require_choice("model for --against=torch:", config.model.name, BACKBONES)
    require_choice("method for --against=torch:", config.method.name, METHODS)
    plain = {
        "optim.name": "sgd",
        "optim.schedule": "constant",
        "optim.warmup_steps": 0,
        "train.domains_per_step": None,
        "train.augment": "none",
        "train.average": "none",
        "model.pretrained": None,
        "model.freeze": "none",
        "model.neck": (),
        "method.split_batch": False,
        "method.l2_weight": 0,
    }
    for key, value in plain.items():
        section, name = key.split(".")
        if config[section].get(name, value) != value:
            raise InputError(f"--against=torch needs --config.{key}={value}.")


def _cross_entropy(logits: Tensor, labels: Tensor) -> Tensor:
    return functional.cross_entropy(logits.flatten(0, 1), labels.flatten())


def _irm_penalty(logits: Tensor, labels: Tensor) -> Tensor:
    """By a second derivative, as its authors do, but for all domains in one pass."""
    domains = labels.shape[1]
    scales = torch.ones(domains, 1, device=logits.device, requires_grad=True)
    summed_risks = domains * _cross_entropy(logits * scales, labels)
    return torch.autograd.grad(summed_risks, scales, create_graph=True)[0].square().mean()


def _match_penalty(outputs: Tensor) -> Tensor:
    rows, domains, _ = outputs.shape
    return (outputs[:, :, None] - outputs[:, None]).square().sum() / (
        rows * domains * (domains - 1)
    )
