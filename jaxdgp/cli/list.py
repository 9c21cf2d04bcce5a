"""``jaxdgp list``."""

import argparse

from jaxdgp import registry
from jaxdgp.cli import flags
from jaxdgp.config.files import built_in_configs


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def main(args: argparse.Namespace) -> int:
    found = {f"{kind}s": registry.built_in(kind) for kind in ("dataset", "method", "model")}
    found |= {kind: built_in_configs(kind) for kind in ("configs", "experiments")}
    if args.json:
        flags.print_json(found)
        return 0
    width = max(len(name) for names in found.values() for name in names)
    blocks = [
        "\n".join([f"{kind}:", *(f"  {name:<{width}}  {text}" for name, text in names.items())])
        for kind, names in found.items()
    ]
    print("\n\n".join(blocks))
    return 0
