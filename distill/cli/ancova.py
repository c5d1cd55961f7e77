"""`distill ancova`: compare the groups of a human experiment, adjusting for covariates."""

import argparse
from pathlib import Path

from distill.files import new_folder


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="distill ancova", description="Compare groups, adjusting for covariates.")
    parser.add_argument("file", type=Path, metavar="FILE", help="a table with a header and a row per person")
    several: dict = {"nargs": "+", "action": "extend", "default": [], "metavar": "COLUMN"}
    parser.add_argument("--outcome", required=True, help="the scores, each analysed on its own", **several)
    parser.add_argument("--group", required=True, metavar="COLUMN", help="the condition that each person was in")
    parser.add_argument("--covariates", help="what to adjust for: numbers get a slope, words are categories", **several)
    parser.add_argument("--categorical", help="covariates whose numbers only name categories", **several)
    parser.add_argument("--cluster", metavar="COLUMN", help="who worked together; a blank is a group of one")
    parser.add_argument("--id", help="what tells people apart, or none; by default, a column such as id", **several)
    values: dict = several | {"metavar": "VALUE"}
    parser.add_argument("--missing", help="what stands for no value, such as 999", **values)
    parser.add_argument("--keep", help="real values that look missing or wrong, such as a group called NA", **values)
    parser.add_argument("--case", choices=["keep", "ignore"], help="whether letter case tells categories apart")
    parser.add_argument("--out", type=Path, metavar="DIR", help="by default a new folder under outputs/")
    options = parser.parse_args(arguments)

    from distill.analysis.ancova.read import ancova_of_file
    from distill.analysis.ancova.report import FILES, effect_table, means_table, summary, write_ancova
    from distill.cli.console import print_table, say
    from distill.outputs import output_folder

    out = options.out or new_folder()
    roles = options.outcome, options.group, options.covariates, options.categorical, options.cluster
    settled = {"ids": options.id, "missing": options.missing, "keep": options.keep, "case": options.case}
    with output_folder("ancova", out, FILES, inputs=[options.file]):
        result = ancova_of_file(options.file, *roles, **settled)
        report = write_ancova(result, out, f"Analysis of covariance: {options.file.name}")
    print_table(effect_table(result))
    print_table(means_table(result))
    say(summary(result), *(f"Warning: {warning}" for warning in result.warnings), f"Report: {report}")
