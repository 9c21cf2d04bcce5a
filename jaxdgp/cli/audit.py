"""``jaxdgp audit``."""

import argparse
import csv
import sys
import textwrap

from jaxdgp.cli import flags
from jaxdgp.errors import InputError
from jaxdgp.workflows.audits.limits import breaches, parse_limit


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Change an attack setting with --config.attacks.KEY=VALUE. See docs/auditing.md."
    )
    parser.set_defaults(overrides={})
    parser.add_argument(
        "file",
        metavar="FILE",
        help="a table with the columns label, member, and logit_0.., prob_0.. or predicted; "
        "or member with target and predicted, or with loss "
        "(optionally id, domain, split, object, group); an NPZ file; or a run's folder",
    )
    parser.add_argument("--workdir", metavar="DIR", help="where the report and results go")
    parser.add_argument(
        "--attribute",
        action="append",
        default=[],
        metavar="COLUMN",
        help="also try to infer this column, and slice by it; may be repeated",
    )
    parser.add_argument(
        "--classes", metavar="A,B", help="the class names, in the order of the score columns"
    )
    parser.add_argument(
        "--covariates",
        action="append",
        default=[],
        metavar="A,B",
        help="columns that describe a record, such as age: non-members are weighted to resemble "
        "the members in them, which tells memorisation from shift without domains",
    )
    parser.add_argument(
        "--random-split",
        action="store_true",
        help="states that members and non-members are a random split of one population",
    )
    parser.add_argument(
        "--encoding",
        metavar="NAME",
        help="a table's text encoding, such as windows-1251, where it is not UTF-8",
    )
    parser.add_argument(
        "--reference",
        metavar="FILE",
        help="reference models for LiRA and RMIA: an NPZ file with member, id, and logits, "
        "predicted or loss",
    )
    parser.add_argument(
        "--fail-above",
        action="append",
        default=[],
        metavar="METRIC:VALUE",
        help="exit with status 3 past this limit, such as mi/iid/best/auc/ci_low:0.55, where "
        "/ci_low or /ci_high puts it on an end of the 95%% interval; may be repeated",
    )
    parser.add_argument(
        "--target-objects",
        choices=("fresh", "same"),
        help="'same' compares members with their own objects in the other domains",
    )
    parser.add_argument("--delta", type=float, help="of a claimed guarantee (default: 0)")
    parser.add_argument("--seed", type=int, help="draws the halves and attack sets (default: 0)")
    parser.add_argument("--json", action="store_true", help="print the verdict and metrics as JSON")


def main(args: argparse.Namespace) -> int:
    flags.require_flags(args, "workdir")
    limits = [parse_limit(text) for text in args.fail_above]
    from jaxdgp.reports.audit.words import RANKED_BY_LOSS, terminal_table
    from jaxdgp.training.runtime.cache import enable_compilation_cache
    from jaxdgp.workflows.audits.from_file import audit_file

    enable_compilation_cache()
    result = audit_file(
        args.file,
        args.workdir,
        attributes=args.attribute,
        classes=None if args.classes is None else _classes(args.classes),
        covariates=[name for text in args.covariates for name in _covariates(text)],
        encoding=args.encoding,
        reference=args.reference,
        limits=limits,
        overrides=args.overrides,
        seed=args.seed,
        random_split=args.random_split,
        delta=args.delta,
        target_objects=args.target_objects,
    )
    if args.json:
        shown = ("verdict", "alarm", "summary", "misread", "strong", "notes", "metrics")
        flags.print_json(
            {key: getattr(result, key) for key in shown}
            | {
                "checks": {k: each._asdict() for k, each in result.checks.items()},
                "report": str(result.report),
            }
        )
    else:
        print(textwrap.fill(result.summary, 100), end="\n\n")
        print(*(f"{each.result:<14}{check}" for check, each in result.checks.items()), "", sep="\n")
        print(terminal_table(result.measures), end="\n\n")
        if "lira_offline" not in result.records:
            print(textwrap.fill(RANKED_BY_LOSS.replace("`", ""), 100), end="\n\n")
        print(result.report)
    passed = breaches(limits, result.measures, result.misread, result.strong)
    for sentence in passed:
        print(f"failed: {sentence}", file=sys.stderr)
    return 3 if passed else 0


def _listed(text: str) -> tuple[str, ...]:
    return tuple(name.strip() for name in next(csv.reader([text], skipinitialspace=True), []))


def _covariates(text: str) -> tuple[str, ...]:
    if not (names := tuple(filter(None, _listed(text)))):
        raise InputError("--covariates takes the names of columns, such as age,sex.")
    return names


def _classes(text: str) -> tuple[str, ...]:
    names = _listed(text)
    if len(names) < 2 or not all(names):
        raise InputError(f"--classes takes two names or more, such as cat,dog, not '{text}'.")
    return names
