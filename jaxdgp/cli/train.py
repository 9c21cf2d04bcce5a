"""``jaxdgp train``."""

import argparse

from jaxdgp.cli import flags
from jaxdgp.runtime import hosts

_HEADLINES = (
    "accuracy/train",
    "accuracy/val",
    "accuracy/holdout",
    "accuracy/ood",
    "match/mean_rank",
    "mi/ood/loss/accuracy",
    "mi/iid/loss/accuracy",
    "mi/shift/loss/accuracy",
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the run's folder; a used one resumes")
    flags.add_host_flags(parser)


def main(args: argparse.Namespace) -> int:
    flags.require_flags(args, "config", *([] if args.print_config else ["workdir"]))
    from jaxdgp.config.run import get_config, resolve
    from jaxdgp.storage import files

    config = resolve(get_config(args.config, args.overrides))
    if args.print_config:
        flags.print_json(config.to_dict())
        return 0
    flags.start_hosts(args)
    from jaxdgp.runs.train import train

    results = train(config, args.workdir)
    if hosts.is_leader():
        for metric in _HEADLINES:
            if metric in results:
                print(f"{metric:<24}{results[metric]:8.3f}")
        print(files.as_path(args.workdir) / "report.html")
    return 0
