"""``jaxdgp bench``."""

import argparse
import os
from pathlib import Path
from typing import Any

from jaxdgp.cli import flags
from jaxdgp.errors import InputError, RunFailed, import_extra, require_choice, require_range
from jaxdgp.training.runtime import hosts

_REPEATS = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_config_flags(parser)
    parser.add_argument("--trace", metavar="DIR", help="with --config: write a profiler trace")
    parser.add_argument(
        "--suite", action="store_true", help="time models, methods and attacks on random data"
    )
    parser.add_argument(
        "--certify",
        action="store_true",
        help="check that this hardware trains rightly, and time it",
    )
    parser.add_argument("--out", metavar="DIR", help="with --certify: where certificate.json goes")
    parser.add_argument("--only", metavar="A,B", help="with --suite: the sections to run")
    parser.add_argument(
        "--full",
        action="store_true",
        help="with --suite: each model with each method, 224 px and more; hours on a small CPU",
    )
    parser.add_argument("--against", choices=["torch"], help="take turns with PyTorch")
    parser.add_argument(
        "--repeats", type=int, metavar="N", help=f"timings of each case (default: {_REPEATS})"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    flags.add_host_flags(parser)


def main(args: argparse.Namespace) -> int:
    _check_flags(args)
    if args.against or args.certify:
        # JAX would otherwise claim most of a GPU, and leave PyTorch too little.
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    if args.certify:
        return _certify(args)
    if args.against:
        import_extra("torch", "bench", "--against=torch")
    result = _suite(args) if args.suite else _one_config(args)
    if args.json or args.print_config:
        flags.print_json(result)
    return 0


def _check_flags(args: argparse.Namespace) -> None:
    if bool(args.config) + args.suite + args.certify != 1:
        raise InputError(
            "Give either --config=NAME or --suite, or --certify. See `jaxdgp bench --help`."
        )
    others = (args.overrides, args.print_config, args.trace, args.only, args.full, args.against)
    if args.certify and (any(others) or args.repeats is not None):
        raise InputError("--certify takes only --out, --json and the flags for several hosts.")
    if not args.certify and (args.out or args.distributed or args.coordinator):
        raise InputError("--out and the flags for several hosts go with --certify.")
    args.repeats = _REPEATS if args.repeats is None else args.repeats
    require_range("--repeats", args.repeats, 1)
    if args.suite and (args.overrides or args.print_config or args.trace):
        raise InputError("--config.KEY, --print-config and --trace go with --config, not --suite.")
    if args.config and (args.only is not None or args.full):
        raise InputError("--only and --full go with --suite, not --config.")


def _certify(args: argparse.Namespace) -> int:
    flags.require_flags(args, "out")
    flags.start_hosts(args)
    from jaxdgp.storage import files
    from jaxdgp.workflows.certify.certificate import FILE, certify

    def show(line: str) -> None:
        if hosts.is_leader() and not args.json:
            print(line, flush=True)

    folder = files.as_path(hosts.from_leader(lambda: str(files.make_workdir(args.out, "--out"))))
    certificate = certify(folder, show)
    show(str(folder / FILE))
    if args.json and hosts.is_leader():
        flags.print_json(certificate)
    if failed := [each["name"] for each in certificate["checks"] if each["status"] == "failed"]:
        raise RunFailed(f"These checks failed: {'; '.join(failed)}.")
    return 0


def _one_config(args: argparse.Namespace) -> dict[str, Any]:
    from jaxdgp.config.run import get_config, resolve
    from jaxdgp.storage import files

    config = resolve(get_config(args.config, args.overrides))
    if args.print_config:
        return config.to_dict()
    trace = Path(files.make_workdir(args.trace, "--trace")) if args.trace else None

    from jaxdgp.data.load import load_dataset
    from jaxdgp.training.bare_step import BareStep
    from jaxdgp.training.run_setup import RunSetup
    from jaxdgp.workflows.benchmarks import display
    from jaxdgp.workflows.benchmarks.step import measure_setup

    setup = RunSetup(config, load_dataset(config.data)).for_timing()
    if args.against:
        from jaxdgp.workflows.benchmarks.rivals.against_torch import compare_step
        from jaxdgp.workflows.benchmarks.rivals.step import check_rival

        check_rival(config)
    result = measure_setup(setup, args.repeats, trace)
    name = f"{config.name}:{config.method.name}"
    tables = [
        [{**row, "case": f"{name} {row['phase']}"} for row in (*result["earlier_phases"], result)]
    ]
    if args.against:
        rows = list(compare_step(BareStep(setup), ("eager", "tuned"), args.repeats, name))
        result["against_torch"] = rows
        tables.append(rows)
    if not args.json:
        parts = display.machine_line(result), *map(display.table, tables)
        print(*parts, display.memory_line(result), sep="\n\n")
        if trace is not None:
            print(f"The trace is under {trace}.")
    return result


def _suite(args: argparse.Namespace) -> dict[str, Any]:
    from jaxdgp.workflows.benchmarks import display, machine, suite

    result = {**machine.describe_machine(), "repeats": args.repeats, "sections": {}}
    sections = dict(suite.SECTIONS)
    if args.against:
        from jaxdgp.workflows.benchmarks.rivals.against_torch import SECTIONS as STEPS
        from jaxdgp.workflows.benchmarks.rivals.step import torch_device, torch_version
        from jaxdgp.workflows.benchmarks.rivals.whole_jobs import SECTIONS as JOBS

        torch_device()
        sections |= STEPS | JOBS
        result["torch"] = torch_version()
    names = list(sections) if args.only is None else args.only.split(",")
    for name in names:
        if name.startswith(("torch_", "numpy_")) and not args.against:
            raise InputError(f"The section '{name}' needs --against=torch.")
        require_choice("section", name, sections)
    if not args.json:
        print(display.machine_line(result), flush=True)
    for name in names:
        rows = result["sections"][name] = list(
            sections[name](suite.Options(args.repeats, args.full))
        )
        if not args.json:
            title = (sections[name].__doc__ or "").partition("\n")[0]
            print(f"\n{name}: {title}\n{display.table(rows)}", flush=True)
    result["peak_memory_bytes"] = machine.peak_memory()
    if not args.json:
        print(f"\n{display.memory_line(result)}")
    return result
