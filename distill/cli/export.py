"""`distill export`: a saved model to ONNX."""

import argparse
from pathlib import Path

from distill.errors import UserError


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="distill export",
        description="Convert a saved model to ONNX. Its classes and vocabulary or normalisation go in FILE.onnx.json.",
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model's folder: model_path in results.csv")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--allow", action="append", default=[], metavar="PACKAGE", help="let the model run this package's code"
    )
    options = parser.parse_args(arguments)
    if options.out.suffix.lower() != ".onnx":
        raise UserError(f"--out {options.out} must name a file that ends in .onnx.")

    from distill.cli.outputs import check_file, say
    from distill.models.saved import load_model
    from distill.predict.export import description_path, export

    description = description_path(options.out)
    for path in options.out, description:
        check_file(path)
    gap = export(load_model(options.model, options.allow), options.out)
    say(f"Wrote {options.out} and {description}.", f"ONNX Runtime matches PyTorch's probabilities within {gap:.1e}.")
