"""`distill report`, and the summary that ends every run."""

import argparse
import shlex
from typing import TYPE_CHECKING

from distill.cli.console import console, print_table, printable

if TYPE_CHECKING:
    from distill.analysis.contrasts import Contrast
    from distill.analysis.report import Report

TERMINAL_COLUMNS = ["Condition", "Model", "Seeds", "Accuracy (%)", "Published", "Labels", "Steps"]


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
    from distill.results.events import FOLDER

    _show_groups(report)
    if report.papers:
        _show_claims(report)
    if report.groups:
        console.print("± is half of an unadjusted 95 % interval over seeds; verdicts are Holm-corrected.")
    contrasts = [*(one.contrast for one in report.compared), *(one.contrast for one in report.judged)]
    if any(contrast.fragile for contrast in contrasts):
        console.print("* This verdict does not survive resampling the test examples as well.")
    if any(cell.condition.subset for cell in report.published):
        console.print("Published figures are for the full data sets; a subset's do not compare.")
    for sentence in [*report.notes, *report.missing]:
        console.print(printable(sentence), style="yellow")
    # Not wrapped, so that they can be copied.
    events = shlex.quote(str(report.path.parent.absolute() / FOLDER))
    console.print(printable(f"Report: {report.path}"), soft_wrap=True)
    console.print(printable(f"Curves: tensorboard --logdir {events}"), soft_wrap=True)


def _show_groups(report: "Report") -> None:
    import pandas as pd

    from distill.analysis.display import accuracy_table, p_text, with_margin

    published = report.published
    for group in report.groups:
        table = accuracy_table(group, published)
        print_table(table[[name for name in TERMINAL_COLUMNS if name in table]], group.title)
        rows = [
            {
                "Condition": one.condition,
                "Baseline": one.baseline,
                "Difference": with_margin(one.contrast.mean, one.contrast.margin, "+"),
                "p": p_text(one.contrast.p_holm),
                "Verdict": _verdict(one.verdict or "no verdict", one.contrast),
            }
            for one in report.comparisons_in(group)
        ]
        if rows:
            print_table(pd.DataFrame(rows))


def _show_claims(report: "Report") -> None:
    import pandas as pd

    from distill.analysis.claims import NOT_RUN
    from distill.analysis.display import tally, with_margin

    rows = [
        {
            "Source": one.source,
            "Claim": one.text,
            "Effect": with_margin(one.contrast.mean, one.contrast.margin, "+"),
            "Verdict": _verdict(one.verdict, one.contrast),
        }
        for one in report.judged
        if one.contrast.note != NOT_RUN
    ]
    if rows:
        table = pd.DataFrame(rows)
        print_table(table.assign(Source=table["Source"].mask(table["Source"].duplicated(), "")), "The paper's claims")
    console.print(tally(report.judged))


def _verdict(verdict: str, contrast: "Contrast") -> str:
    return verdict + ("*" if contrast.fragile else "") + ("" if contrast.tested else f" ({contrast.note})")
