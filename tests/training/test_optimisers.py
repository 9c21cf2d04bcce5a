import numpy as np
import pytest

from jaxdgp.data.transforms.images import prepare
from jaxdgp.training.run_state import RunState
from tests.support import fit, make_setup, tiny_config

torch = pytest.importorskip("torch")


def rate_factor(schedule, step):
    if schedule == "halve":
        return 0.5 ** (step // 6)
    return (step + 1) / 4 if step < 4 else 0.5 * (1 + np.cos(np.pi * (step - 4) / 14))


@pytest.mark.parametrize(
    ("name", "schedule"), [("sgd", "halve"), ("adam", "cosine"), ("adamw", "cosine")]
)
def test_three_epochs_agree_with_pytorch(name, schedule):
    extra = {"optim__period_epochs": 1} if schedule == "halve" else {"optim__warmup_steps": 4}
    config = tiny_config(
        optim__name=name, optim__schedule=schedule, optim__weight_decay=0.05, **extra
    )
    setup = make_setup(config)
    dealer, (trained,) = RunState(setup), fit(setup)
    start, nn = dealer.state.params["model"], torch.nn
    layers = [nn.Linear(256, 12, bias=False), nn.BatchNorm1d(12), nn.Tanh(), nn.Linear(12, 10)]
    layers[0].weight.data = torch.tensor(start["backbone"]["Dense_0"]["kernel"].T)
    layers[3].weight.data = torch.tensor(start["head"]["kernel"].T)
    layers[3].bias.data = torch.tensor(start["head"]["bias"])
    model = nn.Sequential(*layers)
    make = {
        "sgd": lambda: torch.optim.SGD(
            model.parameters(), 1, 0.9, weight_decay=0.05, nesterov=True
        ),
        "adam": lambda: torch.optim.Adam(model.parameters(), weight_decay=0.05),
        "adamw": lambda: torch.optim.AdamW(model.parameters(), weight_decay=0.05),
    }[name]
    images = np.array(prepare(setup.dataset.inputs[setup.rows], setup.dataset.image))
    optimiser, losses = make(), []
    for step in range(18):
        dealer.step = step
        if schedule == "halve" and step % 6 == 0:
            optimiser = make()
        optimiser.param_groups[0]["lr"] = 0.01 * rate_factor(schedule, step)
        rows = dealer.sample_epoch().inputs[step % 6].ravel()
        logits = model(torch.tensor(images[rows]).flatten(1))
        loss = nn.functional.cross_entropy(logits, torch.tensor(setup.sources.labels[rows]).long())
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    ours = [line["loss"] for line in trained.history]
    np.testing.assert_allclose(ours, np.reshape(losses, (3, 6)).mean(1), rtol=1e-4)
