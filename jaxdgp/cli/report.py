"""``jaxdgp report``."""

import argparse


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", metavar="DIR", help="the folder of a run, a study or an audit")


def main(args: argparse.Namespace) -> int:
    from jaxdgp.workflows.studies.redraw import report

    print(report(args.folder))
    return 0
