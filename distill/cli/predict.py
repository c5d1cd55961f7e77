"""`distill predict`: label a file with a saved model."""

import argparse
from pathlib import Path


def parser_for_model(command: str, description: str) -> argparse.ArgumentParser:
    """For each command that uses a saved model."""
    parser = argparse.ArgumentParser(prog=f"distill {command}", description=description)
    parser.add_argument(
        "model", type=Path, metavar="MODEL", help="a model's folder: DIR/model from fit, or model_path in results.csv"
    )
    parser.add_argument(
        "--allow", action="append", default=[], metavar="PACKAGE", help="let the model run this package's code"
    )
    return parser


def add_reading_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--text-column",
        action="append",
        default=[],
        metavar="NAME",
        help="default: the one that the model learnt from; give it twice for pairs",
    )
    parser.add_argument("--device", choices=["auto", "cpu", "cuda"], default="auto")


def main(arguments: list[str]) -> None:
    parser = parser_for_model("predict", "Write the prediction and each class's probability for every row.")
    parser.add_argument(
        "input", type=Path, metavar="INPUT", help="a table, a .txt of one text a line, a .npy array, or images"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    parser.add_argument(
        "--keep", nargs="+", action="extend", default=[], metavar="COLUMN", help="copy these columns, such as an id"
    )
    parser.add_argument("--top", type=int, metavar="K", help="write only the K best classes and their probabilities")
    add_reading_options(parser)
    options = parser.parse_args(arguments)

    from distill.cli.console import say
    from distill.predict import predict

    rows = predict(
        options.model,
        options.input,
        options.out,
        text_column=options.text_column,
        keep=options.keep,
        top=options.top,
        device=options.device,
        allow=options.allow,
    )
    say(f"Wrote {rows:,} prediction{'s' * (rows != 1)} to {options.out}")
