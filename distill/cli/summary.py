"""A report's findings in the terminal."""

import shlex
from collections import Counter
from itertools import groupby

import pandas as pd

from distill.analysis.claims import ACCURACY, NOT_RUN, Claim
from distill.analysis.findings import Report
from distill.analysis.report import tables
from distill.analysis.sections import Section
from distill.cli.console import console, print_table, say
from distill.results.events import FOLDER

PAGE_ONLY = ["Parameters", "Share of training (s)"]
MOST_SWEPT_VERDICTS = 24


def print_summary(report: Report) -> None:
    for section in report.sections:
        _show_section(report, section)
    if not (across := report.across_datasets).empty:
        print_table(tables.dataset_table(across), "Across data sets")
    if report.papers:
        _show_claims(report)
    if report.groups:
        console.print(
            "± marks an unadjusted 95 % interval: over seeds for a score, and over test examples too for a difference. "
            "Verdicts are Holm-corrected."
        )
    if any(one.contrast.sequential for one in report.compared):
        console.print(
            "Seeds were added or are still to come, so the verdicts use a test that holds whenever one stops."
        )
    if any(runs.condition.subset for runs in report.published):
        console.print("Published figures are for the full data sets; a subset's do not compare.")
    say(*report.data_notes, wrap=True)
    say(*report.notes, *report.missing, style="yellow", wrap=True)
    say(*report.headlines, style="bold", wrap=True)
    if len(report.groups) == 1 and (model := report.groups[0].best_student):
        say(f"Best student on validation data: {report.path.parent / model}")
    events = shlex.quote(str(report.path.parent.absolute() / FOLDER))
    say(f"Report: {report.path}", f"Curves: tensorboard --logdir {events}")


def _show_section(report: Report, section: Section) -> None:
    if section.x:
        print_table(tables.sweep_table(section), f"{section.title}: {tables.heading(section.metric)} by {section.x}")
    else:
        scores = tables.score_table(section, report.published)
        print_table(scores.drop(columns=PAGE_ONLY, errors="ignore"), section.title)
    own = [one for one in report.compared if one.group in section.groups]
    if section.x and len(own) > MOST_SWEPT_VERDICTS:
        counts = Counter(one.verdict or "no verdict" for one in own)
        console.print(f"The report has the verdicts: {', '.join(f'{n} {word}' for word, n in counts.items())}.\n")
    elif own:
        table = tables.comparison_table(section, own)
        table = table.loc[:, :"Baseline"].assign(
            Difference=[tables.with_margin(one.contrast.mean, one.contrast.margin, section.metric, "+") for one in own],
            Verdict=[_verdict(one.verdict or "no verdict", one.advice if one.verdict else one.note) for one in own],
        )
        print_table(table)


def _show_claims(report: Report) -> None:
    rows = []
    run = (one for one in report.tested_claims if one.contrast.note != NOT_RUN)
    for source, claims in groupby(run, key=lambda one: one.source):
        rows += [[source, "", ""], *map(_claim, claims)]
    if rows:
        print_table(pd.DataFrame(rows, columns=["Claim", "Effect", "Verdict"]), "The paper's claims")
    console.print(tables.tally(report.tested_claims))


def _claim(claim: Claim) -> list[str]:
    contrast = claim.contrast
    effect = tables.with_margin(contrast.mean, contrast.margin, ACCURACY, "+")
    return [f"  {claim.text}", effect, _verdict(claim.verdict, "" if contrast.estimate else contrast.note)]


def _verdict(verdict: str, note: str) -> str:
    return f"{verdict} ({note})" if note else verdict
