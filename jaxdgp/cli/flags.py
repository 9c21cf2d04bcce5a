"""Flags that several commands share."""

import argparse
import json
from collections.abc import Sequence
from typing import Any

from jaxdgp.errors import InputError, require_range
from jaxdgp.training.runtime import hosts

_PREFIX = "--config."


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    """Adds ``--config`` and ``--print-config``; ``args.overrides`` then holds the overrides."""
    parser.add_argument(
        "--config",
        metavar="NAME",
        help="a name from `jaxdgp list`, path/file.py or a config.json; for one run, add "
        ":METHOD. Override any key with --config.KEY=VALUE",
    )
    parser.add_argument("--print-config", action="store_true", help="print the config, and exit")
    parser.set_defaults(overrides={})


def split_overrides(argv: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The arguments that argparse knows, and the ``--config.KEY=VALUE`` ones, as typed."""
    rest, overrides, waiting = [], {}, list(argv)
    while waiting:
        argument = waiting.pop(0)
        if not argument.startswith(_PREFIX):
            rest.append(argument)
            continue
        key, has_value, value = argument.removeprefix(_PREFIX).partition("=")
        if not has_value:
            # As in absl: the value may follow, and a bare flag is true.
            value = waiting.pop(0) if waiting and not waiting[0].startswith("--") else "true"
        overrides[key] = value
    return rest, overrides


def require_flags(args: argparse.Namespace, *names: str) -> None:
    """For flags that only some uses of a command need."""
    for name in names:
        if not getattr(args, name):
            raise InputError(f"--{name} is missing. See `jaxdgp {args.command} --help`.")


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, ensure_ascii=False))


def add_host_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("several hosts (start the same command on each)")
    group.add_argument(
        "--distributed", action="store_true", help="find the others under Cloud TPU, Slurm or MPI"
    )
    group.add_argument("--coordinator", metavar="HOST:PORT", help="the address of process 0")
    group.add_argument("--num-processes", type=int, metavar="N")
    group.add_argument("--process-id", type=int, metavar="I", help="from 0 to N - 1")
    group.add_argument(
        "--host-timeout",
        type=int,
        default=300,
        metavar="SECONDS",
        help="the wait for all hosts to arrive (default: 300); a fifth of it for a silent one",
    )


def start_hosts(args: argparse.Namespace) -> None:
    """Joins the other hosts, if the flags ask for it."""
    explicit = (args.coordinator, args.num_processes, args.process_id)
    if any(value is not None for value in explicit):
        if None in explicit:
            raise InputError("Give --coordinator, --num-processes and --process-id together.")
        if not args.coordinator.rpartition(":")[2].isdigit() or ":" not in args.coordinator:
            raise InputError(f"--coordinator takes HOST:PORT, not '{args.coordinator}'.")
        require_range("--num-processes", args.num_processes, 1)
        require_range("--process-id", args.process_id, 0, args.num_processes - 1)
    elif not args.distributed:
        return
    require_range("--host-timeout", args.host_timeout, 1)
    hosts.start(*explicit, args.host_timeout)
