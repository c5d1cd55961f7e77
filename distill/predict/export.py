"""A saved model as ONNX, checked under ONNX Runtime before anything is written."""

import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from distill.errors import UserError
from distill.files import atomic, write_json
from distill.models import fast
from distill.models.saved import SavedModel

TOLERANCE = 1e-4
OPSET = 18


def description_path(out: Path) -> Path:
    return out.with_name(f"{out.name}.json")


def export(model: SavedModel, out: Path) -> float:
    """Write `out` and its description. Returns the largest difference from PyTorch's probabilities that was seen."""
    try:
        import onnx  # noqa: F401 (torch's exporter needs it)
        import onnxruntime
    except ImportError as error:
        raise UserError("Export needs the onnx extra: pip install 'distill[onnx]'.") from error
    is_text = model.form["kind"] == "text"
    if is_text and "vocabulary" not in model.form:
        raise UserError("This model has a tokenizer of its own and cannot be exported. Export its student.")
    name = "tokens" if is_text else "inputs"
    traced, *others = probes(model.form)
    graph = trace(model.module.eval(), traced, name)

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    worst = 0.0
    try:
        session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        found = [session.run(None, {name: batch.numpy()})[0] for batch in others]
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise UserError(f"ONNX Runtime cannot run this model at every input size: {error}") from error
    for batch, logits in zip(others, found, strict=True):
        with torch.no_grad(), fast.disabled():
            worst = max(worst, difference(logits, model.module(batch)))
    with atomic(out) as scratch:
        scratch.write_bytes(graph)
        write_json(description_path(out), {"input": name, "output": "logits", "classes": model.classes, **model.form})
    return worst


def trace(module: torch.nn.Module, batch: Tensor, name: str) -> bytes:
    free = {name: {0: "batch", 1: "length"} if name == "tokens" else {0: "batch"}, "logits": {0: "batch"}}
    graph: Any = io.BytesIO()
    try:
        with warnings.catch_warnings(action="ignore"), torch.no_grad(), fast.disabled():
            # The tracing exporter is several times quicker to run than the dynamo one. Its risk, a size frozen
            # into the graph, is what the check at other sizes is for.
            torch.onnx.export(
                module,
                (batch,),
                graph,
                input_names=[name],
                output_names=["logits"],
                dynamic_axes=free,
                opset_version=OPSET,
                dynamo=False,
            )
    except RuntimeError as error:
        raise UserError(f"This model cannot be converted to ONNX: {str(error).strip().splitlines()[0]}") from error
    return graph.getvalue()


def probes(form: dict[str, Any]) -> Iterator[Tensor]:
    """Random batches of several sizes. Texts also vary in length, from empty to long."""
    generator = torch.Generator().manual_seed(0)
    for count, width in (3, 9), (1, 1), (4, 1), (2, 2), (5, 70):
        if form["kind"] == "text":
            tokens = torch.randint(1, len(form["vocabulary"]), (count, width), generator=generator)
            lengths = torch.linspace(width, 0, count).round()
            yield tokens * (torch.arange(width) < lengths[:, None])
        else:
            yield torch.randn(count, *form["shape"], generator=generator)


def difference(found: np.ndarray, wanted: Tensor) -> float:
    """In probability, which is what `predict` reports. Refuses more than the tolerance."""
    same_shape = found.shape == wanted.shape
    gap = float((torch.from_numpy(found).softmax(1) - wanted.softmax(1)).abs().max()) if same_shape else 1.0
    if not gap <= TOLERANCE:
        raise UserError(
            f"The ONNX model's probabilities differ from PyTorch's by {gap:.2g}, so nothing was written. "
            "Does its forward branch on the input's size or values?"
        )
    return gap
