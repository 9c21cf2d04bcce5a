"""The certificate's timings. A goal that is missed is reported, and fails nothing."""

import functools
import importlib.util
from collections.abc import Iterator

import jax

from jaxdgp.errors import InputError
from jaxdgp.timing import Row, alternate, seconds_of, spread
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.run_setup import RunSetup
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.benchmarks import workloads
from jaxdgp.workflows.benchmarks.step import step_figures
from jaxdgp.workflows.benchmarks.suite import ATTACK_STEPS, ATTACKS, once
from jaxdgp.workflows.benchmarks.synthetic import random_images, synthetic_setup
from jaxdgp.workflows.certify.check import Check, Skipped, in_miniature
from jaxdgp.workflows.studies.config import get_study_config, resolve_study
from jaxdgp.workflows.studies.plan import plan, run_config_of

_REPEATS = 3
_ONE_DEVICE = {"parallel.devices_per_run": 1, "parallel.convolutions": "native"}


def _require_one_host() -> None:
    if hosts.count() > 1:
        raise Skipped("Timings are taken on one host. Run this command on one alone for them.")


def _timed(ours: BareStep, mode: str, goal: float) -> Row:
    """Beside PyTorch, where it is installed and can use this device."""
    why = 'PyTorch is not installed: pip install ".[bench]".'
    if importlib.util.find_spec("torch"):
        from jaxdgp.workflows.benchmarks.rivals.against_torch import compare_step

        try:
            (row,) = compare_step(ours, (mode,), _REPEATS, ours.setup.config.model.name)
        except InputError as error:
            why = str(error)
        else:
            del row["case"]
            return {**row, "against": mode, **({} if in_miniature() else {"goal": goal})}
    return {
        **step_figures(ours, alternate({"ours": ours.compile()}, _REPEATS)["ours"]),
        "note": why,
    }


@functools.cache
def resnet(model: str) -> Row:
    """ERM in bfloat16 on one device: 80 images at 224 px, against `torch.compile`."""
    _require_one_host()
    rows, steps, mode = (1, 1, "tuned") if in_miniature() else (16, 8, "compiled")
    # ResNet-18 keeps its size in miniature, since the paper's study is estimated from it.
    size = 32 if in_miniature() and model != "resnet18" else 224
    keys = {**_ONE_DEVICE, "model.dtype": "bfloat16", "train.batch_size": rows}
    setup = synthetic_setup(model, "erm", keys, size=size, per_domain=rows * steps)
    return {"pixels": size, **_timed(BareStep(setup), mode, 1.3)}


def lenets(convolutions: str) -> Row:
    """64 in one program, against 64 of PyTorch's in turn."""
    _require_one_host()
    runs, images = (2, 32) if in_miniature() else (64, 2000)
    keys = {**_ONE_DEVICE, "parallel.convolutions": convolutions}
    ours = BareStep(synthetic_setup("lenet", "erm", keys, per_domain=images), runs=runs)
    return {"models": runs, **_timed(ours, "tuned", 50)}


def classifier_attacks() -> Row:
    """With their compilation."""
    _require_one_host()
    count, steps = (4, 500) if in_miniature() else (ATTACKS, ATTACK_STEPS)
    work = functools.partial(workloads.classifier_attacks, workloads.attack_sets(count), steps)
    return {"attacks": count, "steps": steps, "seconds": seconds_of(work)}


def reference_attacks() -> Row:
    _require_one_host()
    models, rows = (16, 5000) if in_miniature() else (64, 50_000)
    work = once(workloads.reference_attacks, *workloads.fleet_margins(models, rows), 0.3)
    timing = alternate({"ours": work}, _REPEATS)["ours"]
    return {"models": models, "rows": rows, **spread("seconds", timing.seconds)}


def paper_study() -> Row:
    """The training steps of `rotated_mnist`, at the speed of ResNet-18 above on each device.

    Validation, matching and the attacks come on top, and so does MatchDG's second view of an image.
    """
    measured = resnet("resnet18")
    study, examples = resolve_study(get_study_config("rotated_mnist")), 0
    study.default_methods = ()  # Or the plan would load MNIST, to see which methods suit it.
    runs = plan(study).runs
    for run in runs:
        config = run_config_of(study, run)
        setup = RunSetup(config, random_images(config.data.image_size, config.data.per_domain))
        examples += sum(each.steps * each.rows for each in setup.lengths) * len(config.data.sources)
    # Simulated devices share their cores.
    rate = measured["examples_per_second"] * (1 if in_miniature() else jax.device_count())
    return {"runs": len(runs), "examples": examples, "hours": examples / rate / 3600}


def checks() -> Iterator[Check]:
    for model in ("resnet18", "resnet50"):
        yield Check(f"speed of {model}", functools.partial(resnet, model))
    for form in ("native", "products"):
        yield Check(f"speed of LeNets, convolutions={form}", functools.partial(lenets, form))
    yield Check("speed of the classifier attacks", classifier_attacks)
    yield Check("speed of LiRA and RMIA", reference_attacks)
    yield Check("the paper's study, roughly", paper_study)
