"""A report's findings in the terminal."""

import shlex
from itertools import groupby

import pandas as pd

from distill.analysis.claims import ACCURACY, NOT_RUN
from distill.analysis.contrasts import Contrast
from distill.analysis.findings import Report
from distill.analysis.report.tables import score_table, tally, with_margin
from distill.analysis.sentences import against_references
from distill.cli.console import console, print_table, printable
from distill.results.events import FOLDER
from distill.tasks.metrics import Metric

PAGE_ONLY = ["Test loss", "Parameters", "Training (s)"]


def print_summary(report: Report) -> None:
    _show_groups(report)
    if report.papers:
        _show_claims(report)
    if report.groups:
        console.print("± marks an unadjusted 95 % interval over seeds. Verdicts are Holm-corrected.")
    contrasts = [*(one.contrast for one in report.compared), *(one.contrast for one in report.tested_claims)]
    if any(contrast.fragile for contrast in contrasts):
        console.print("* This verdict does not survive resampling the test examples as well.")
    if any(runs.condition.subset for runs in report.published):
        console.print("Published figures are for the full data sets; a subset's do not compare.")
    for note in report.data_notes:
        console.print(printable(note))
    for sentence in [*report.notes, *report.missing]:
        console.print(printable(sentence), style="yellow")
    # Not wrapped, so that they can be copied.
    events = shlex.quote(str(report.path.parent.absolute() / FOLDER))
    if len(report.groups) == 1 and (model := report.groups[0].best_student):
        console.print(printable(f"Best student on validation data: {report.path.parent / model}"), soft_wrap=True)
    console.print(printable(f"Report: {report.path}"), soft_wrap=True)
    console.print(printable(f"Curves: tensorboard --logdir {events}"), soft_wrap=True)


def _show_groups(report: Report) -> None:
    published = report.published
    for group in report.groups:
        table = score_table(group, published)
        print_table(table.drop(columns=PAGE_ONLY, errors="ignore"), group.title)
        rows = [
            [
                one.condition,
                one.baseline,
                _effect(one.contrast, group.metric),
                _verdict(one.verdict or "no verdict", one.contrast),
            ]
            for one in report.comparisons_in(group)
        ]
        if rows:
            print_table(pd.DataFrame(rows, columns=["Condition", "Baseline", "Difference", "Verdict"]))
        if sentence := against_references(group, report.with_references):
            console.print(printable(sentence))


def _show_claims(report: Report) -> None:
    rows = []
    run = (one for one in report.tested_claims if one.contrast.note != NOT_RUN)
    for source, claims in groupby(run, key=lambda one: one.source):
        rows.append([source, "", ""])
        rows += [[f"  {one.text}", _effect(one.contrast), _verdict(one.verdict, one.contrast)] for one in claims]
    if rows:
        print_table(pd.DataFrame(rows, columns=["Claim", "Effect", "Verdict"]), "The paper's claims")
    console.print(tally(report.tested_claims))


def _verdict(verdict: str, contrast: Contrast) -> str:
    return verdict + ("*" if contrast.fragile else "") + ("" if contrast.tested else f" ({contrast.note})")


def _effect(contrast: Contrast, metric: Metric = ACCURACY) -> str:
    return with_margin(contrast.mean, contrast.margin, metric, "+")
