"""`distill export`: a saved model to ONNX."""

from pathlib import Path

from distill.cli.predict import parser_for_model
from distill.errors import UserError


def main(arguments: list[str]) -> None:
    parser = parser_for_model(
        "export",
        "Convert a saved model to ONNX. FILE.onnx.json names its classes, and a text model also gets "
        "FILE.onnx.tokenizer.json.",
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument("--int8", action="store_true", help="store the large weights in a quarter of the space")
    options = parser.parse_args(arguments)
    if options.out.suffix.lower() != ".onnx":
        raise UserError(f"--out {options.out} must name a file that ends in .onnx.")

    from distill.cli.console import say
    from distill.models.saved import load_model
    from distill.outputs import output_files
    from distill.predict.export import export, export_paths

    with output_files("export", *export_paths(options.out), inputs=options.model.glob("*")):
        exported = export(load_model(options.model, options.allow), options.out, options.int8)
    say(
        *(f"Wrote {path} ({path.stat().st_size / 1e6:.2f} MB)" for path in exported.files),
        f"On random inputs, ONNX Runtime's probabilities were within {exported.difference:.1e} of PyTorch's.",
    )
