"""``jaxdgp study``."""

import argparse
import os
import re
import tempfile

from jaxdgp.cli import flags
from jaxdgp.errors import InputError, require_range
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.studies.worker import Crew, standing_by


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument("--workdir", metavar="DIR", help="the study's folder; a used one resumes")
    parser.add_argument(
        "--sweep",
        action="append",
        default=[],
        metavar="KEY=V1,V2",
        help="try each value of a run's key; several sweeps are crossed",
    )
    parser.add_argument(
        "--shard",
        default="0/1",
        metavar="I/N",
        help="make only share I of N of the runs, as one task of a job array; count from 0 or 1",
    )
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="on a CPU, train in N processes (default: one a core for fleets of small models)",
    )
    parser.add_argument(
        "--dry-run",
        action="store_true",
        help="check and list the runs, estimate the time, and exit",
    )
    flags.add_host_flags(parser)


def _parse_shard(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+)/(\d+)", text)):
        raise InputError(f"--shard takes I/N, such as 0/4, not '{text}'.")
    return int(match[1]), int(match[2])


def main(args: argparse.Namespace) -> int:
    flags.require_flags(args, "config", *([] if args.print_config or args.dry_run else ["workdir"]))
    shard = _parse_shard(args.shard)
    if args.workers is not None:
        require_range("--workers", args.workers, 1)
    if shard[1] > 1:
        # Shards may share a GPU, of which JAX would give the first three quarters at once.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    with standing_by(1 if args.print_config or args.dry_run else args.workers) as crew:
        return _run(args, shard, crew)


def _run(args: argparse.Namespace, shard: tuple[int, int], crew: Crew | None) -> int:
    if not args.print_config:
        flags.start_hosts(args)
    from jaxdgp.workflows.studies.config import get_study_config, resolve_study
    from jaxdgp.workflows.studies.variants import add_sweeps

    config = get_study_config(args.config, args.overrides)
    if args.sweep:
        config.sweep = add_sweeps(config.sweep, args.sweep)
    if args.print_config:
        flags.print_json(resolve_study(config).to_dict())
        return 0
    from jaxdgp.workflows.studies.run import check_shard, run_share, share
    from jaxdgp.workflows.studies.study import Study

    check_shard(shard)
    if args.dry_run:
        from jaxdgp.workflows.studies.dry_run import forecast, listing

        with tempfile.TemporaryDirectory() as empty:
            study = Study(config, args.workdir or empty)
            print(*listing(study, share(study, shard)), *study.record.notes, sep="\n", flush=True)
            print(forecast(study, share(study, shard)))
        return 0
    study = Study(config, args.workdir)
    outcome = run_share(study, shard, args.workers, crew)
    if hosts.is_leader():
        from jaxdgp.reports.study.terminal import summary_table

        if outcome.summary:
            print(summary_table(outcome.summary, bool(study.config.fleet)))
        print(outcome.report, flush=True)
    outcome.raise_failures()
    return 0
