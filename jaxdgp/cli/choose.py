"""``jaxdgp choose``."""

import argparse
import sys

from jaxdgp.cli import flags
from jaxdgp.errors import InputError, require_range

_COLUMNS = ("label", "domain", "group", "negative", "ignore", "attributes")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="a table, a manifest or a folder of images")
    parser.add_argument("--label", metavar="COLUMN", help="what to predict (default: label)")
    parser.add_argument("--domain", metavar="COLUMN", help="each row's site (default: domain)")
    parser.add_argument("--group", metavar="COLUMN", help="the patient, if one has several rows")
    parser.add_argument(
        "--negative", metavar="A,B", help="the labels that mean no; all others then mean yes"
    )
    parser.add_argument("--ignore", metavar="A,B", help="columns that the model may not use")
    parser.add_argument("--attributes", metavar="A,B", help="columns to report figures by, as sex")
    parser.add_argument(
        "--max-leak",
        type=float,
        metavar="RATE",
        help="the largest share of training records that the strongest attacker may find while "
        "wrongly naming 1%% of others (default: 0.05; 1 for no limit); exit with status 3 if no "
        "candidate is within it",
    )
    parser.add_argument(
        "--metric",
        choices=("accuracy", "balanced_accuracy", "auc"),
        help="what to choose by, at the sites left out (default: accuracy; auc if a class is rare)",
    )
    parser.add_argument("--workdir", metavar="DIR", help="the folder to write; a used one resumes")
    parser.add_argument(
        "--dry-run", action="store_true", help="list the candidates, estimate the time, and exit"
    )
    parser.epilog = "Set a run's keys, or methods, seeds and fleet, with --config.KEY=VALUE."
    parser.set_defaults(overrides={})


def _data_keys(args: argparse.Namespace) -> dict[str, str]:
    given = {"path": args.data} | {key: getattr(args, key) for key in _COLUMNS}
    keys = {f"data.{key}": value for key, value in given.items() if value is not None}
    for key in args.overrides:
        if key.removeprefix("run.") in keys:
            raise InputError(f"--config.{key} repeats an argument of the command. Leave it out.")
    return keys


def main(args: argparse.Namespace) -> int:
    flags.require_flags(args, *([] if args.dry_run else ["workdir"]))
    if args.max_leak is not None:
        require_range("--max-leak, a share such as 0.03,", args.max_leak, 0, 1)
    overrides = args.overrides | _data_keys(args)
    from jaxdgp.reports.choice.terminal import summary
    from jaxdgp.results.choice import MODEL, final_run
    from jaxdgp.storage import files
    from jaxdgp.workflows.choosing.choose import choose, rehearse

    if args.dry_run:
        print(rehearse(overrides, args.workdir, args.metric))
        return 0
    folder = files.as_path(args.workdir)
    choice = choose(overrides, folder, args.max_leak, args.metric)
    final = final_run(folder, choice)
    print(
        summary(choice, final.values if final else {}),
        folder / "report.html",
        sep="\n\n",
        flush=True,
    )
    if choice.chosen is None:
        print("failed: no candidate is within --max-leak, so nothing is exported.", file=sys.stderr)
        return 3
    print(folder / MODEL)
    return 0
