"""``jaxdgp train``."""

import argparse

from jaxdgp.cli import flags
from jaxdgp.results.metrics import THRESHOLD
from jaxdgp.training.runtime import hosts

_HEADLINES = (
    "privacy/epsilon",
    "mi/iid/best/tpr@0.01",
    "mi/iid/best/auc",
    "accuracy/train",
    "accuracy/val",
    "accuracy/holdout",
    "accuracy/ood",
    "match/mean_rank",
    "mi/ood/loss/accuracy",
    "mi/iid/loss/accuracy",
    "mi/shift/loss/accuracy",
)
_AT_A_THRESHOLD = (
    THRESHOLD,
    *(
        f"{kind}/{split}"
        for split in ("holdout", "ood")
        for kind in ("auc", "sensitivity", "specificity")
    ),
)
_RARE = (
    "The model names the second class from that threshold on, and accuracy counts its answers.\n"
    "Where one class is rare, judge by AUC: never naming it is accurate too."
)
_NO_REFERENCES = (
    "Leakage is not measured: the loss attack misses most of it.\n"
    "--config.attacks.reference_models=8 adds the strong attacks."
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the run's folder; a used one resumes")
    flags.add_host_flags(parser)


def main(args: argparse.Namespace) -> int:
    flags.require_flags(args, "config", *([] if args.print_config else ["workdir"]))
    from jaxdgp.config.run import get_config, resolve
    from jaxdgp.storage import files

    config = get_config(args.config, args.overrides)
    if args.print_config:
        flags.print_json(resolve(config).to_dict())
        return 0
    flags.start_hosts(args)
    from jaxdgp.workflows.runs.train import train

    results = train(config, args.workdir)
    if hosts.is_leader():
        has_threshold = THRESHOLD in results
        for metric in (*_HEADLINES, *(_AT_A_THRESHOLD if has_threshold else ())):
            if metric in results:
                print(f"{metric:<24}{results[metric]:8.3f}")
        if has_threshold:
            print(_RARE)
        if "mi/iid/best/auc" not in results:
            print(_NO_REFERENCES)
        print(files.as_path(args.workdir) / "report.html")
    return 0
