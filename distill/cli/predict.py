"""`distill predict`: label a file with a saved model."""

import argparse
from pathlib import Path

from distill.cli.outputs import say


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="distill predict", description="Write the prediction and each class's probability for every row."
    )
    parser.add_argument("model", type=Path, metavar="MODEL", help="a model's folder: see model_path in results.csv")
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a table, a .txt of one text a line, a .npy array, or images"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    parser.add_argument("--text-column", default="text", metavar="NAME", help="default: %(default)s")
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")
    parser.add_argument(
        "--allow", action="append", default=[], metavar="PACKAGE", help="let the model run this package's code"
    )
    options = parser.parse_args(arguments)

    from distill.predict import predict

    rows = predict(
        options.model,
        options.input,
        options.out,
        text_column=options.text_column,
        device=options.device,
        allow=options.allow,
    )
    say(f"Wrote {rows:,} prediction{'s' * (rows != 1)} to {options.out}")
