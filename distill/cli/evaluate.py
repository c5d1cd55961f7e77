"""`distill evaluate`: score a saved model on a labelled file."""

import argparse
from pathlib import Path

from distill.cli.predict import add_reading_options, parser_for_model
from distill.errors import UserError


def main(arguments: list[str]) -> None:
    parser = parser_for_model("evaluate", "Write a model's metrics, each class's scores and its worst mistakes.")
    parser.add_argument("input", type=Path, metavar="FILE", help="a table with labels, or images in a folder per class")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR")
    parser.add_argument(
        "--precision", type=share, metavar="P", help="find the threshold that gives this precision, such as 0.95"
    )
    parser.add_argument("--label-column", metavar="NAME", help="default: the one that the model learnt from")
    add_reading_options(parser)
    options = parser.parse_args(arguments)

    from distill.cli.console import say
    from distill.models.saved import load_model
    from distill.outputs import output_folder
    from distill.predict.evaluate import evaluate
    from distill.predict.evaluation_report import FILES, write_evaluation

    with output_folder("evaluate", options.out, FILES, inputs=[options.input]):
        model = load_model(options.model, options.allow)
        if options.precision is not None and model.task.name == "regression":
            raise UserError("--precision is for classes, and this model predicts a number.")
        evaluation = evaluate(model, options.input, options.text_column, options.label_column, options.device)
        findings = write_evaluation(evaluation, options.out, f"Evaluation on {options.input.name}", options.precision)
    say(*findings, f"Report: {options.out / 'report.html'}")


def share(text: str) -> float:
    if not 0 < float(text) <= 1:
        raise argparse.ArgumentTypeError(f"{text} must be above 0 and at most 1, such as 0.95")
    return float(text)
