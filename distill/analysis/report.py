"""Write everything that is derived from a study's results. It works on a study that is running or partly failed."""

from distill.analysis.document import write_document
from distill.analysis.findings import Report
from distill.data.tables.write import write_csv
from distill.files import read_json, write_json
from distill.outputs import study_report
from distill.results.events import write_runs
from distill.results.study import Study
from distill.results.table import write_rows

__all__ = ["Report", "write_report"]


def write_report(study: Study, baseline: str | None = None, paper: str | None = None) -> Report:
    """Write the CSV files, report.html, tables/, plots/ and TensorBoard events.

    With `paper`, "digits" or "text", also that paper's claims and figures; later reports keep them.
    """
    with study.lock(), study_report(study.folder):
        record = study.folder / "report.json"
        earlier = read_json(record) if record.exists() else {"papers": [], "files": []}
        papers = list(dict.fromkeys([*earlier["papers"], *([paper] if paper else [])]))
        report = Report.of(study, baseline, papers)
        write_json(record, {**earlier, "papers": papers})

        cells = [cell for group in report.groups for cell in group.cells]
        write_rows(study.folder, ((cell.condition, cell.results) for cell in cells))
        write_csv(study.folder / "comparisons.csv", report.comparisons)
        if papers:
            write_csv(study.folder / "claims.csv", report.claims)
        if cells:
            write_runs(cells, [cell.condition for cell in cells])
        files = write_document(report)

        # An earlier report's plot must not pass for a current one. The user's own files stay.
        stale = set(earlier["files"]) - set(files)
        for path in [*study.folder.glob("tables/*"), *study.folder.glob("plots/*")]:
            if path.relative_to(study.folder).as_posix() in stale:
                path.unlink()
        write_json(record, {"papers": papers, "files": files})
    return report
