"""``jaxdgp predict``."""

import argparse
import logging

from jaxdgp.errors import InputError

_LOG = logging.getLogger(__name__)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN_DIR", help="a trained run's folder")
    parser.add_argument(
        "input",
        metavar="INPUT",
        nargs="+",
        help="a table, a manifest, an NPZ file, tfds:NAME, a folder of images, or image files",
    )
    parser.add_argument("--out", metavar="FILE.csv", required=True, help="the file to write")
    parser.add_argument(
        "--encoding", metavar="NAME", help="a table's text encoding, such as windows-1251"
    )
    parser.add_argument(
        "--trust-code", action="store_true", help="run the folder's copy of a user's own model"
    )


def main(args: argparse.Namespace) -> int:
    from jaxdgp.storage import files
    from jaxdgp.storage.tables import write_csv
    from jaxdgp.workflows.runs.model import load_model

    out = files.as_path(args.out)
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise InputError(f"--out must name a .csv file, not {out}.")
    if out.exists() and not _holds_predictions(out.read_bytes()):
        raise InputError(f"{out} exists and holds something else. Choose another --out.")
    model = load_model(args.run, trust_code=args.trust_code)
    files.make_workdir(out.parent, "--out")
    inputs = args.input if len(args.input) > 1 else args.input[0]
    result = model.predict(inputs, encoding=args.encoding)
    header = ["id", "prediction", *(f"prob_{name}" for name in result.class_names)]
    rows = zip(
        result.ids.tolist(), result.classes.tolist(), *result.probabilities.T.tolist(), strict=True
    )
    write_csv(out, header, rows, personal=True)
    _LOG.info("Predicted %s rows.", f"{len(result):,}")
    print(out)
    return 0


def _holds_predictions(content: bytes) -> bool:
    """Only our own output is replaced: a slip in --out must not cost anybody their data."""
    return not content or content.lstrip(b"\xef\xbb\xbf").startswith(b"id,prediction,")
