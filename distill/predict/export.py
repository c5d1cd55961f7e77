"""A saved model as ONNX, checked under ONNX Runtime before anything is written."""

import logging
import random
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from tokenizers import Tokenizer
from torch import Tensor, nn

from distill.data.dataset import PAIR_SEPARATOR, Inputs, Tensors
from distill.errors import UserError
from distill.files import atomic, write_json, write_text
from distill.models import fast
from distill.models.inference import call
from distill.models.saved import SavedModel
from distill.predict.tokenizer_file import tokenizer_of
from distill.tasks.task import Task

TOLERANCE = 1e-4
INT8_TOLERANCE = 0.5  # It catches a broken graph. Random inputs lie near the boundaries, where rounding shows most.
OPSET = 18
SMALLEST_QUANTIZED = 32_768  # In a weight with fewer values, rounding saves little space and costs accuracy.
LARGEST_GRAPH = 2**31  # bytes, the limit of ONNX's file format
PROBE_SIZES = (3, 9), (1, 0), (1, 1), (4, 1), (2, 2), (5, 70)  # examples, and words in the longest text


@dataclass(frozen=True)
class Exported:
    files: list[Path]
    difference: float  # the largest that was seen between the graph's probabilities and PyTorch's


def export_paths(out: Path) -> list[Path]:
    """The graph, its description and a text model's tokenizer."""
    return [out, out.with_name(f"{out.name}.json"), out.with_name(f"{out.name}.tokenizer.json")]


def export(model: SavedModel, out: Path, int8: bool = False) -> Exported:
    if not all(map(find_spec, ["onnx", "onnxruntime", "onnxscript"])):
        raise UserError("Export needs the onnx extra: pip install 'distill[onnx]'.")
    if sum(weight.nbytes for weight in model.module.state_dict().values()) >= LARGEST_GRAPH:
        raise UserError("This model's weights exceed the 2 GB that one ONNX file holds. Export its student.")
    tokenizer = tokenizer_of(model) if model.form["kind"] == "text" else None
    name = "inputs" if tokenizer is None else "tokens"
    checks = list(probes(model, tokenizer))
    with quietly():
        graph = convert(Served(model), checks[0][0], name)
        gap = check(graph, model.task, checks, TOLERANCE, "Does its forward branch on the input's size or values?")
        if int8:
            graph = quantize(graph)
            gap = check(graph, model.task, checks, INT8_TOLERANCE, "Export it without --int8.")

    files = export_paths(out)
    with atomic(out) as scratch:
        scratch.write_bytes(graph.SerializeToString())
        decision = np.broadcast_to(model.calibration.decision, len(model.classes)).tolist()
        about = {"input": name, "output": "logits", "task": model.task.name, "classes": model.classes}
        write_json(files[1], about | {"decision": decision} | model.form)
        if tokenizer is not None:
            write_text(files[2], tokenizer.to_str())
    return Exported(files[:2] if tokenizer is None else files, gap)


class Served(nn.Module):
    """What the graph computes."""

    def __init__(self, model: SavedModel) -> None:
        super().__init__()
        self.module, self.reads_text = model.module, model.form["kind"] == "text"
        self.calibration = model.calibration
        self.eval()

    def forward(self, batch: Tensor) -> Tensor:
        if self.reads_text:  # A tokenizer gives no columns for a batch of empty texts, and the models need one.
            lacking: Any = torch.sym_max(1 - batch.shape[1], 0)
            batch = F.pad(batch, (0, lacking))
        return self.calibration(call(self.module, batch))


def convert(module: Served, batch: Tensor, name: str) -> Any:
    from onnx_ir.passes.common import ClearMetadataAndDocStringPass

    try:
        with torch.no_grad():
            program: Any = torch.onnx.export(
                module,
                (batch,),
                input_names=[name],
                output_names=["logits"],
                dynamic_shapes=({0: "batch", 1: "length"} if module.reads_text else {0: "batch"},),
                opset_version=OPSET,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).strip().partition("\n")[0]
        if torch.__version__ < "2.14" and any(isinstance(layer, nn.RNNBase) for layer in module.modules()):
            cause = f"PyTorch {torch.__version__} cannot vary a recurrent layer's length. Use PyTorch 2.14 or later."
        raise UserError(f"This model cannot be converted to ONNX: {cause}") from error
    ClearMetadataAndDocStringPass()(program.model)  # The exporter's notes hold paths of this computer.
    return program.model_proto


def quantize(graph: Any) -> Any:
    """The graph with its large weights, embedding tables included, in eight bits."""
    import onnx
    from onnxruntime.quantization import QuantType, quantize_dynamic

    large = {weight.name for weight in graph.graph.initializer if np.prod(weight.dims) >= SMALLEST_QUANTIZED}
    nodes = [node.name for node in graph.graph.node if large.intersection(node.input)]
    if not nodes:
        return graph
    del graph.graph.value_info[:]  # The quantiser transposes weights, and then trips over their recorded shapes.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "int8.onnx")
        # It renames each Gemm. Unsigned weights cannot overflow on processors without VNNI, as signed ones can.
        names = [*nodes, *(f"{name}_MatMul" for name in nodes)]
        kinds = ["Gather", "MatMul", "Conv"]
        quantize_dynamic(graph, path, kinds, per_channel=True, weight_type=QuantType.QUInt8, nodes_to_quantize=names)
        return onnx.load(path)


def probes(model: SavedModel, tokenizer: Tokenizer | None) -> Iterator[tuple[Tensor, Tensor]]:
    """Random inputs of the graph in several sizes, each with the outputs that `distill predict` has for it."""
    if tokenizer is not None:
        words, chooser = sorted(tokenizer.get_vocab()), random.Random(0)
    for count, longest in PROBE_SIZES:
        if tokenizer is None:
            batch = torch.randn(count, *model.form["shape"], generator=torch.Generator().manual_seed(longest))
            inputs: Inputs = Tensors(batch)
        else:
            texts = [" ".join(chooser.choices(words, k=length)) for length in np.linspace(longest, 0, count, dtype=int)]
            given: list[Any] = texts
            if len(model.text_columns) == 2:
                pairs = list(zip(texts, reversed(texts), strict=True))
                texts = list(map(PAIR_SEPARATOR.join, pairs))
                given = pairs if model.form.get("tokenizer") == "huggingface" else texts
            batch = torch.tensor([text.ids for text in tokenizer.encode_batch(given)], dtype=torch.int64)
            inputs = model.encode(texts)
        with fast.disabled():
            outputs = model.outputs(inputs)
        yield batch, outputs


def check(graph: Any, task: Task, checks: list[tuple[Tensor, Tensor]], tolerance: float, advice: str) -> float:
    """The largest difference in probability, which is what `predict` reports. Refuses more than the tolerance."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.intra_op_num_threads = torch.get_num_threads()
    try:
        session = onnxruntime.InferenceSession(graph.SerializeToString(), options, providers=["CPUExecutionProvider"])
        name = session.get_inputs()[0].name
        found = [torch.from_numpy(session.run(None, {name: batch.numpy()})[0]) for batch, _ in checks]
    except Exception as error:  # ONNX Runtime's errors share no other base.
        raise UserError(f"ONNX Runtime cannot run this model at every input size: {error}") from error
    pairs = zip(found, checks, strict=True)
    worst = float(np.max([difference(task, outputs, wanted) for outputs, (_, wanted) in pairs]))
    if not worst <= tolerance:
        raise UserError(
            f"The ONNX model's probabilities differ from PyTorch's by {worst:.2g}, so nothing was written. {advice}"
        )
    return worst


def difference(task: Task, found: Tensor, wanted: Tensor) -> float:
    """For a regression it is relative to the outputs' size, since they have the user's unit."""
    if found.shape != wanted.shape:
        return 1.0
    if task.name == "regression":
        return float((found - wanted).abs().max() / wanted.abs().max().clamp_min(1))
    return float((task.probabilities(found) - task.probabilities(wanted)).abs().max())


@contextmanager
def quietly() -> Iterator[None]:
    """The exporter and the quantiser warn, log and print about their own insides."""
    level = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(StringIO()), redirect_stderr(StringIO()):
            yield
    finally:
        logging.disable(level)
