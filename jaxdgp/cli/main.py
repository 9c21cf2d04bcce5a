"""The ``jaxdgp`` command: finds the subcommand, and turns errors into exit statuses."""

import argparse
import contextlib
import gc
import importlib
import logging
import signal
import sys
from collections.abc import Iterator, Sequence
from typing import NoReturn

from tqdm import tqdm

from jaxdgp import __version__
from jaxdgp.cli.flags import split_overrides
from jaxdgp.errors import InputError, Interrupted, RunFailed, require_choice
from jaxdgp.training.runtime import hosts, signals

_COMMANDS = {
    "study": "train many methods, attack them, and write a report that compares them",
    "train": "train, attack and report on one model",
    "choose": "pick a model that works at new sites and leaks little, and export it",
    "audit": "find what any model leaks, from its predictions",
    "predict": "run a trained model on new files or rows",
    "export": "write a trained model as an ONNX file, with its preprocessing",
    "report": "redraw a folder's report from its stored results",
    "bench": "time training, or certify that a machine trains rightly",
    "list": "list the datasets, methods, models, configs and experiments",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See `{self.prog} --help`.")


class _Narrator(logging.Handler):
    """Writes to standard error, above any progress bar. Other hosts speak only of trouble."""

    def emit(self, record: logging.LogRecord) -> None:
        trouble = record.levelno >= logging.WARNING
        if trouble or hosts.is_leader():
            prefix = f"{record.levelname.lower()}: " if trouble else ""
            tqdm.write(prefix + self.format(record), file=sys.stderr)


@contextlib.contextmanager
def _narration() -> Iterator[None]:
    logger, handler = logging.getLogger("jaxdgp"), _Narrator()
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    logger.propagate = False
    try:
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def _dispatch(argv: Sequence[str]) -> int:
    parser = _Parser(
        prog="jaxdgp",
        description="Does a model that generalises to new domains also leak less?",
        allow_abbrev=False,
    )
    parser.add_argument("--version", action="version", version=f"jaxdgp {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", title="commands")
    parsers = {
        name: commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in _COMMANDS.items()
    }
    if not argv or argv[0].startswith("-"):
        parser.parse_args(argv)
        parser.print_help()
        return 0
    require_choice("command", argv[0], _COMMANDS)
    command = importlib.import_module(f"jaxdgp.cli.{argv[0]}")
    command.add_arguments(parsers[argv[0]])
    rest, overrides = split_overrides(argv[1:])
    args = parsers[argv[0]].parse_args(rest, argparse.Namespace(command=argv[0]))
    if overrides and not hasattr(args, "overrides"):
        raise InputError(f"`jaxdgp {argv[0]}` takes no --config.{next(iter(overrides))}.")
    args.overrides = overrides
    return command.main(args)


def main(argv: Sequence[str]) -> int:
    """Runs a command line, and returns its exit status."""
    try:
        with _narration(), signals.raising():
            return _dispatch(argv)
    except (InputError, RunFailed) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt as error:
        stop = error if isinstance(error, Interrupted) else Interrupted(signal.SIGINT)
        resumable = argv[0] in ("train", "study", "choose")
        print(stop if resumable else "Interrupted.", file=sys.stderr)
        return 128 + stop.signal_number
    except Exception as error:
        if hosts.is_lost_host(error):
            hosts.abandon(f"Lost contact with another host ({str(error).splitlines()[0][:300]})")
        raise


def run() -> NoReturn:
    # As under `python -m`, a user's own package.module may lie in the current folder. It goes
    # last, so that no file there can stand in for an installed package.
    sys.path.append("")
    # Imports make many objects that last. Python would search them for garbage again and again,
    # and once more when it exits.
    gc.set_threshold(50_000)
    status = main(sys.argv[1:])
    gc.freeze()
    sys.exit(status)
