"""Whole jobs as one would write them in PyTorch, Opacus and NumPy. Each is a `Work`."""

import warnings
from collections.abc import Callable

import numpy as np
import torch
from scipy.special import expit
from torch import Tensor, nn
from torch.nn import functional

from jaxdgp.attacks.core.references import MODELS_FOR_OWN_VARIANCE, VARIANCE_FLOOR
from jaxdgp.data.transforms.images import prepare
from jaxdgp.models.frozen.extractor import Extractor
from jaxdgp.timing import Work
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.run_setup import RunSetup

from .models import BACKBONES, as_state_dict
from .step import RivalStep, torch_device

OPACUS_MODES = ("hooks", "ghost", "ew")


def linear_heads(setup: RunSetup, models: int) -> Work:
    """Trains so many heads at once with `torch.baddbmm`, or one alone. Its unit is a model."""
    data, length, optim = setup.dataset, setup.lengths[0], setup.config.optim
    device = torch_device()
    inputs, labels = (torch.tensor(each, device=device) for each in (data.inputs, data.labels))
    rows, classes = length.rows * len(data.sources), len(data.class_names)
    plan = torch.randint(len(labels), (length.steps, models * rows), device=device)

    def train() -> int:
        weights = torch.zeros(models, inputs.shape[1], classes, device=device, requires_grad=True)
        biases = torch.zeros(models, 1, classes, device=device, requires_grad=True)
        optimiser = torch.optim.Adam(
            [weights, biases], optim.learning_rate, weight_decay=optim.weight_decay, fused=True
        )
        for chosen in plan:
            optimiser.zero_grad()
            batch = inputs.index_select(0, chosen).unflatten(0, (models, rows))
            logits = torch.baddbmm(biases, batch, weights).flatten(0, 1)
            (models * functional.cross_entropy(logits, labels[chosen])).backward()
            optimiser.step()
        biases.cpu()  # Waits for a GPU.
        return models

    return train


def feature_function(setup: RunSetup, ours: Extractor, images: np.ndarray) -> Callable[[], Tensor]:
    """Our extractor's network, channels-last and in inference mode, on prepared images."""
    config, spec, device = setup.config.model, setup.spec, torch_device()
    model: nn.Module = BACKBONES[config.name](config, spec.input_shape)
    model.load_state_dict(as_state_dict(ours.variables))
    model.eval().to(device, memory_format=torch.channels_last)
    inputs = torch.tensor(np.asarray(prepare(images, spec.image)), device=device)  # type: ignore[arg-type]

    # A CPU is fastest on batches that fit its cache.
    batches = inputs.permute(0, 3, 1, 2).split(4 if device == "cpu" else ours.batch)

    @torch.inference_mode()
    def features() -> Tensor:
        return torch.cat([model(each) for each in batches]).cpu()

    return features


class _Logits(nn.Module):
    def __init__(self, model: nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[1]


def opacus_steps(plain: BareStep, mode: str) -> Work:
    """DP-SGD on the model and the batches of an ERM step. Its unit is an example."""
    from opacus import PrivacyEngine

    rival, optim = RivalStep(plain, "eager"), plain.setup.config.optim
    model, batches = _Logits(rival.model), [(x, y.flatten()) for x, y in rival.batches]
    optimiser = torch.optim.SGD(model.parameters(), optim.learning_rate, optim.momentum, fused=True)
    loader = torch.utils.data.DataLoader(range(10_000), len(batches[0][1]))
    with warnings.catch_warnings(action="ignore"):
        model, optimiser, *rest = PrivacyEngine().make_private(
            module=model,
            optimizer=optimiser,
            criterion=nn.CrossEntropyLoss(),
            data_loader=loader,
            noise_multiplier=1.0,
            max_grad_norm=1.0,
            poisson_sampling=False,
            grad_sample_mode=mode,
        )
    loss = rest[0] if mode == "ghost" else functional.cross_entropy

    def steps() -> int:
        with warnings.catch_warnings(action="ignore"):
            for inputs, labels in batches:
                optimiser.zero_grad(set_to_none=True)
                loss(model(inputs), labels).backward()
                optimiser.step()
        rival.model.head.bias.cpu()  # Waits for a GPU.
        return sum(len(labels) for _, labels in batches)

    return steps


def reference_attacks(margins: np.ndarray, member: np.ndarray, a: float) -> list[np.ndarray]:
    """LiRA and RMIA, online and offline, for ``[models, rows]``, in NumPy without a loop."""
    pairs = len(margins) // 2
    margins, member = (each.reshape(pairs, 2, -1) for each in (margins, member))
    right = expit(margins)

    def of_side(side: np.ndarray) -> tuple[np.ndarray, ...]:
        """One model of each pair is on a side, so a pair's references are all the others."""
        own, chances = (np.where(side[:, 0], x[:, 0], x[:, 1]) for x in (margins, right))
        own = own - (centre := own.mean(0))
        mean, square, chance = ((x.sum(0) - x) / (pairs - 1) for x in (own, own**2, chances))
        variance = (square - mean**2) * ((pairs - 1) / (pairs - 2))
        if pairs - 1 < MODELS_FOR_OWN_VARIANCE:
            variance = variance.mean(1, keepdims=True)
        variance = np.maximum(variance, VARIANCE_FLOOR)[:, None]
        return (margins - (mean + centre)[:, None]) / np.sqrt(variance), variance, chance[:, None]

    (z_in, var_in, p_in), (z_out, var_out, p_out) = of_side(member), of_side(~member)
    scores = (
        0.5 * (z_out**2 - z_in**2 + np.log(var_out / var_in)),
        z_out * (1 + 1 / (pairs - 1)) ** -0.5,
        np.log(2 * right / (p_in + p_out)),
        np.log(2 * right / ((1 + a) * p_out + 1 - a)),
    )
    return [each.reshape(2 * pairs, -1) for each in scores]
