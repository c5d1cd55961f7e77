"""Writes everything that is derived from a study's results. It works on a study that is running or partly failed."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from distill.analysis.comparisons import MARGIN
from distill.analysis.findings import Report
from distill.analysis.papers import PAPERS
from distill.analysis.report.document import write_document
from distill.analysis.report.results_csv import results_frame
from distill.data.tables.write import write_csv
from distill.errors import UserError
from distill.files import read_json, write_json
from distill.outputs import STUDY, is_output, study_report
from distill.results.events import write_runs
from distill.results.study import Study

__all__ = ["Report", "write_report"]


def write_report(
    study: Study,
    baseline: str | Sequence[str] | None = None,
    paper: str | None = None,
    *,
    metric: str | None = None,
    margin: float = MARGIN,
    x: str | None = None,
) -> Report:
    """Write the CSV files, report.html, tables/, plots/ and TensorBoard events.

    With `paper`, "digits" or "text", also that paper's claims and figures; later reports keep them.
    The other arguments are the options of `distill report`.
    """
    folder = study.folder
    with study.lock(), study_report(folder):
        papers = list(dict.fromkeys([*_earlier_papers(folder), *([paper] if paper else [])]))
        report = Report(study, baseline, papers, metric=metric, margin=margin, x=x)
        write_json(folder / "report.json", {"papers": papers})
        write_csv(folder / "results.csv", results_frame(report.groups))
        write_csv(folder / "comparisons.csv", report.comparisons)
        if papers:
            write_csv(folder / "claims.csv", report.claims)
        conditions = [(group, condition) for group in report.groups for condition in group.conditions]
        run_sets = ([runs for runs in group.run_sets if runs.condition is one] for group, one in conditions)
        write_runs(study, run_sets, [condition for _, condition in conditions])
        written = write_document(report)
        # An earlier report's plot must not pass for a current one. The user's own files stay.
        for path in [*folder.glob("tables/*"), *folder.glob("plots/*")]:
            if path.relative_to(folder).as_posix() not in written and is_output(STUDY, folder, path):
                path.unlink()
    return report


def _earlier_papers(folder: Path) -> list[str]:
    with suppress(FileNotFoundError, UserError, KeyError, TypeError):
        return [name for name in PAPERS if name in read_json(folder / "report.json")["papers"]]
    # Without that record, the claims that were last written show which papers it named.
    claims = (folder / "claims.csv").read_text(errors="replace") if (folder / "claims.csv").exists() else ""
    return [name for name, experiment in {"digits": "big_ideas", "text": "textcnn"}.items() if experiment in claims]
