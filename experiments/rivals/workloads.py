"""The attackers and the mean rank, as one would write them in PyTorch."""

import numpy as np
import torch
from torch import nn

from jaxdgp.workflows.benchmarks.workloads import AttackSets, Views

from .step import torch_device

_BATCH = 64


def classifier_attacks(sets: AttackSets, steps: int) -> np.ndarray:
    """Each attacker's accuracy on its set, one attacker after another."""
    device, accuracies = torch_device(), []
    torch.manual_seed(0)
    for probabilities, member in zip(*sets, strict=True):
        order = np.random.default_rng(0).permutation(len(member))
        inputs = torch.tensor(probabilities[order], device=device)
        labels = torch.tensor(member[order], device=device).long()
        batches = list(zip(inputs.split(_BATCH), labels.split(_BATCH), strict=True))
        layers = nn.Linear(inputs.shape[1], 8), nn.ReLU(), nn.Linear(8, 4), nn.ReLU()
        model = nn.Sequential(*layers, nn.Linear(4, 2)).to(device)
        optimiser = torch.optim.Adam(model.parameters(), 1e-3, fused=True)
        for step in range(steps):
            x, y = batches[step % len(batches)]
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(x), y).backward()
            optimiser.step()
        accuracies.append((model(inputs).argmax(1) == labels).float().mean().item())
    return np.array(accuracies)


def mean_rank(views: Views) -> float:
    """Class by class, as ours is, and with ties at the mean of their ranks."""
    outputs, total = torch.from_numpy(views.outputs).to(torch_device()), 0
    for label in np.unique(views.labels):
        first, *others = outputs[:, np.flatnonzero(views.labels == label)]
        for other in others:
            distances = torch.cdist(first, other)
            own = distances.diagonal()[:, None]
            total += torch.count_nonzero(distances < own) + torch.count_nonzero(distances <= own)
    return 0.5 + float(total) / 2 / ((len(outputs) - 1) * len(views.labels))
