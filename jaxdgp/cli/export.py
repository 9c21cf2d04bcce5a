"""``jaxdgp export``."""

import argparse
import logging

from jaxdgp.errors import some

_LOG = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_DIR", help="a trained run's folder")
    parser.add_argument("--out", metavar="FILE.onnx", required=True, help="the file to write")
    parser.add_argument(
        "--trust-code", action="store_true", help="run the folder's copy of a user's own model"
    )


def main(args: argparse.Namespace) -> int:
    from jaxdgp.workflows.runs.export import export_run

    exported = export_run(args.run, args.out, trust_code=args.trust_code)
    _LOG.info("Inputs: %s. Output: probabilities.", some(exported.inputs, 40))
    _LOG.info(
        "On %d made-up examples, onnxruntime's probabilities are within %.1e of ours.",
        exported.rows,
        exported.difference,
    )
    print(exported.path)
    return 0
