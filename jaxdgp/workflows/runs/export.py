"""`jaxdgp export`: a trained model as an ONNX file, written only if it agrees with `predict`."""

import functools
import json
import logging
from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import numpy as np
from scipy.special import log_softmax, softmax

from jaxdgp.errors import InputError, RunFailed, import_extra
from jaxdgp.progress import silenced
from jaxdgp.storage import files
from jaxdgp.workflows.runs.model import Model, open_model

if TYPE_CHECKING:
    from jaxdgp.export.columns import Numbers

_LOG = logging.getLogger(__name__)
TOLERANCE = 1e-4
# Of logits and features, as a share of their size. A model that is sure hides its errors there.
_RELATIVE_TOLERANCE = 1e-3


class Exported(NamedTuple):
    """A file, its inputs, and the largest ``difference`` from `predict` in the ``rows`` checked."""

    path: files.Path
    inputs: tuple[str, ...]
    rows: int
    difference: float


def require_onnx() -> None:
    """Says how to install the packages that exporting needs, if any is missing."""
    for module in ("onnx", "onnxruntime"):
        import_extra(module, "onnx", "Exporting a model")


def export_run(
    workdir: files.PathLike, out: files.PathLike, *, trust_code: bool = False
) -> Exported:
    """Writes a run's model in float32, with its preprocessing. It replaces only an earlier export.

    Raises:
      RunFailed: if onnxruntime's probabilities are not ours. Nothing is written then.
    """
    require_onnx()
    _check_out(path := files.as_path(out))
    model = open_model(workdir, trust_code, float32=True)
    files.make_workdir(path.parent, "--out")
    proto, seam, plan = _build(model)
    # An accelerator rounds its products unless it is told not to.
    with jax.default_matmul_precision("highest"), silenced("jaxdgp.data.new_inputs"):
        rows, difference = _check(model, proto, seam, plan)
    files.write_bytes(path, proto.SerializeToString())
    for caveat in model._interface.encoding.get("caveats", ()):
        _LOG.warning("%s", caveat)
    return Exported(path, tuple(each.name for each in proto.graph.input), rows, difference)


def _check_out(path: files.Path) -> None:
    if path.is_dir() or path.suffix.lower() != ".onnx":
        raise InputError(f"--out must name a .onnx file, not {path}.")
    if path.exists():
        with path.open("rb") as file:
            # A file starts with its version and then its producer.
            if (start := file.read(16)) and b"\x12\x06jaxdgp" not in start:
                raise InputError(f"{path} exists and holds something else. Choose another --out.")


def _build(model: Model) -> tuple[Any, str | None, "Numbers | None"]:
    """The ONNX model; for trees on a frozen backbone, their features' name; how numbers enter."""
    from jaxdgp.export.columns import add_table, plan_numbers
    from jaxdgp.export.graph import Graph
    from jaxdgp.export.images import add_image
    from jaxdgp.export.network import add_network
    from jaxdgp.export.trees import add_trees
    from jaxdgp.models.trees import Trees

    spec, class_names, encoding, *_ = model._interface
    predictor, extractor, variables = model._predictor, model._extractor, model.variables
    graph, shape, seam = Graph(), spec.stored_shape, None
    metadata = {"class_names": json.dumps(class_names, ensure_ascii=False)}
    if model.threshold is not None:
        metadata["threshold"] = json.dumps(model.threshold)
    has_trees = isinstance(predictor.model.backbone, Trees)
    plan = plan_numbers(encoding, has_trees) if "numbers" in encoding else None
    if spec.image is None:
        x = add_table(graph, encoding, shape[0], plan)
        if levels := encoding.get("categories"):
            metadata["categories"] = json.dumps(levels, ensure_ascii=False)
    else:
        x, metadata["image_shape"] = add_image(graph, shape), json.dumps(shape)
    if extractor is not None:
        features = functools.partial(extractor.features, extractor.variables)
        x, shape = add_network(graph, x, shape, features), (extractor.width,)
        seam = x if has_trees else None
    if has_trees:
        numbers = None if plan is None else {**encoding["numbers"], "raw": plan.raw}
        x = add_trees(graph, graph("Flatten", x), variables["params"], numbers)
    else:
        x = add_network(graph, x, shape, lambda rows: predictor.forward(variables, rows).logits)
    return graph.finish(x, len(class_names), metadata), seam, plan


def _check(model: Model, proto: Any, seam: str | None, plan: "Numbers | None") -> tuple[int, float]:
    """The rows tried, and the largest difference in a probability."""
    import onnx
    import onnxruntime

    from jaxdgp.export.probes import make_probes

    if seam is not None:
        proto.graph.output.append(onnx.ValueInfoProto(name=seam))
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    probes = make_probes(model._interface.spec, model._interface.encoding, plan)
    try:
        session = onnxruntime.InferenceSession(
            proto.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        outputs = [session.run(None, feed) for _, feed in probes]
    except Exception as error:  # Those of onnxruntime and protobuf share no base.
        raise RunFailed(
            f"onnxruntime cannot run the exported model, so nothing was written: {error}"
        ) from error
    del proto.graph.output[1:]
    differences = []
    for (given, _), (found, *features) in zip(probes, outputs, strict=True):
        if features:
            # Rounding can carry a feature across a split, so the two parts are compared in turn.
            (blocks,) = model._read(given)[1]
            _require_close("features", features[0], blocks)
        logits = model._logits(features) if features else model.predict(given).logits
        differences += np.abs(found - softmax(logits.astype(float), 1)).max(1).tolist()
        if not (worst := np.max(differences)) <= TOLERANCE:
            raise _disagreement("probabilities", worst, TOLERANCE)
        logs = np.maximum(log_softmax(logits, 1), -80)
        _require_close("log-probabilities", np.log(np.maximum(found, np.exp(-80))), logs)
    return len(differences), max(differences)


def _require_close(what: str, theirs: np.ndarray, ours: np.ndarray) -> None:
    allowed = _RELATIVE_TOLERANCE * max(np.abs(ours).max(), 1)
    if not (difference := np.abs(theirs - ours).max()) <= allowed:
        raise _disagreement(what, difference, allowed)


def _disagreement(what: str, difference: float, allowed: float) -> RunFailed:
    return RunFailed(
        f"The exported model's {what} differ from ours by {difference:.2g}, where {allowed:.2g} is "
        "allowed, so nothing was written. `jaxdgp predict` still runs the model."
    )
