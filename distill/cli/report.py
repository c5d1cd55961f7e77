"""`distill report`, and the summary that ends every run."""

import argparse
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from distill.analysis.report import Report


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="distill report",
        description="Write a study's verdicts, tables and plots. The study may be running or partly failed.",
    )
    parser.add_argument("study", metavar="STUDY", help="the study's folder")
    parser.add_argument(
        "--baseline",
        metavar="CONDITION",
        help="compare every condition with this one (default: direct, direct_longer and, for active, passive)",
    )
    options = parser.parse_args(arguments)

    from distill.results.study import Study

    study = Study(options.study)

    from distill.analysis.report import write_report

    show(write_report(study, options.baseline))


def show(report: "Report") -> None:
    from distill.cli.summary import print_summary

    print_summary(report)
