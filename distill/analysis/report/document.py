"""report.html, with each of its tables and figures also in files of their own."""

import shlex

import pandas as pd
from matplotlib.figure import Figure

from distill.analysis import markup
from distill.analysis.claims import NOT_RUN
from distill.analysis.descriptions import describe
from distill.analysis.figures import save_figure
from distill.analysis.findings import Report
from distill.analysis.groups import slugify
from distill.analysis.page import Page
from distill.analysis.report import tables
from distill.analysis.report.digits_figures import digits_figures
from distill.analysis.report.plots import MOST_ROWS, curve_figure, difference_figure
from distill.analysis.report.sweeps import sweep_figure
from distill.analysis.sections import Section
from distill.files import write_text
from distill.results import events

INTERVALS = (
    "The 95 % interval covers the noise of both the seeds and the choice of test examples. It is unadjusted, while "
    "verdicts and p-values are Holm-corrected within an experiment and data set."
)
SEQUENTIAL = (
    "Where seeds were added after a report, or are still to come, the intervals are wider, so that they hold "
    "whenever one stops."
)
CLAIMS = (
    "Each claim is a contrast of test accuracies, in points, declared before the run. It is supported if the effect "
    f"lies significantly inside the claimed range, and contradicted if significantly outside. {INTERVALS}"
)
LEADERS = (
    "The best students against each other. Since the test scores picked them, a pair that is not among the verdicts "
    "above is corrected for all the pairs that could have been picked."
)
ACROSS = (
    "Wins and losses count the verdicts better and worse. The gain is the mean over data sets, in points or, for a "
    "metric with a unit of its own, in percent of the baseline's score. Its interval treats the data sets as a sample."
)
MEANS = "the mean over seeds ± half of its 95 % interval"
COSTS = (
    "Peers count as their mean. Costs are those of one learner on one seed, over all of its lessons. Seeds and peers "
    "that trained together share the time equally, so it is less than one would take alone."
)
TABLE_1 = (
    f"Test accuracy in %. Ours: {MEANS}. Published: as the paper prints it, "
    "on the full data sets, so a score on a subset does not compare with it."
)
DIFFERENCES = (
    "Thin bars are the 95 % intervals over seeds and test examples, and thick bars those over seeds alone. "
    "Colours are the Holm-corrected verdicts."
)
BANDS = "Means over seeds with 95 % intervals."
CURVES = (
    f"{BANDS} A seed that has stopped keeps its last value, and the untrained start may be off the scale. A lesson "
    "that conditions share is drawn once, in the first one's colour. TensorBoard has the curves of every condition."
)


class Document(Page):
    def __init__(self, report: Report) -> None:
        self.folder = report.path.parent
        self.files: list[str] = []  # These paths are relative to the study's folder.
        super().__init__(f"Study {self.folder.resolve().name}")

    def add_table(self, name: str, frame: pd.DataFrame, caption: str) -> None:
        if frame.empty:
            return
        paths = {"LaTeX": f"tables/{name}.tex", "Markdown": f"tables/{name}.md"}
        write_text(self.folder / paths["LaTeX"], markup.latex(*_for_a_paper(frame, caption)))
        write_text(self.folder / paths["Markdown"], markup.markdown(frame, caption))
        self.files += paths.values()
        self.table(frame, caption, paths)

    def add_figure(self, name: str, figure: Figure, caption: str) -> None:
        paths = {"PDF": f"plots/{name}.pdf", "PNG": f"plots/{name}.png"}
        self.figure(save_figure(figure, self.folder / "plots" / name), caption, paths)
        self.files += paths.values()


def _for_a_paper(frame: pd.DataFrame, caption: str) -> tuple[pd.DataFrame, str]:
    """A page is narrow, so the notes are left out, and a number of seeds that all rows share goes to the caption."""
    if "Seeds" in frame and frame.Seeds.nunique() == 1:
        frame, caption = frame.drop(columns="Seeds"), f"{caption} Seeds: {frame.Seeds.iloc[0]}."
    return frame.drop(columns="Note", errors="ignore"), caption


def write_document(report: Report) -> list[str]:
    """Write the page, tables/ and plots/, and list the files in those two folders."""
    document = Document(report)
    if report.papers:
        document.headline(tables.tally(report.tested_claims))
    for sentence in report.headlines if len(report.groups) == 1 or not report.papers else ():
        document.headline(sentence)
    for sentence in [*report.missing, *report.notes]:
        document.warning(sentence)
    document.contents()
    _claims(document, report)
    for section in report.sections:
        document.heading(section.title)
        for part in _sweep, _verdicts, _conditions, _scores, _references, _curves:
            part(document, report, section)
    if not (across := report.across_datasets).empty:
        document.heading("Across data sets")
        document.add_table("datasets", tables.dataset_table(across), ACROSS)
    _files(document, report)
    _provenance(document, report)
    document.write(report.path)
    return document.files


def _claims(document: Document, report: Report) -> None:
    if not report.papers:
        return
    document.heading(f"The claims of {' and '.join(paper.declared['citation'] for paper in report.papers)}")
    run = [claim for claim in report.tested_claims if claim.contrast.note != NOT_RUN]
    sequential = f" {SEQUENTIAL}" * any(claim.contrast.sequential for claim in run)
    document.add_table("claims", tables.claim_table(run), f"{CLAIMS}{sequential} claims.csv has their formulas.")
    for paper in report.papers:
        if paper.name == "text":
            document.heading("Table 1, ours beside the published figures", level=3)
            document.add_table("table1", tables.published_table(paper), TABLE_1)
        else:
            document.heading("The paper's figures, from this run", level=3)
            for name, figure, caption in digits_figures(paper):
                document.add_figure(name, figure, f"{caption} {BANDS}")


def _sweep(document: Document, report: Report, section: Section) -> None:
    if section.x:
        name, caption = f"{section.slug}-by-{slugify(section.x)}", f"Test {section.metric.title} by {section.x}"
        document.heading(caption, level=3)
        document.add_figure(name, sweep_figure(section), f"{caption}. {BANDS} A line off the scale is in the table.")
        document.add_table(name, tables.sweep_table(section), f"{caption}: {MEANS}.")


def _verdicts(document: Document, report: Report, section: Section) -> None:
    own = [one for one in report.compared if one.group in section.groups]
    metric = section.metric
    unit, margin = (", in points", "points") if metric.scale == 100 else ("", "% of the baseline's score")
    caption = f"Differences in test {metric.title}{unit}, paired by seed."
    caption += "" if metric.higher_is_better else " Lower is better."
    if own:
        document.heading("Verdicts", level=3)
        rule = f"{INTERVALS} Equivalent means a difference that is shown to be under {report.margin:g} {margin}."
        rule += f" {SEQUENTIAL}" * any(one.contrast.sequential for one in own)
        document.add_table(f"{section.slug}-comparisons", tables.comparison_table(section, own), f"{caption} {rule}")
    if not section.x and not _drawn(report, section) and (figure := difference_figure(own)):
        some = f" It shows the {MOST_ROWS} largest gains over a condition's strongest control, at most."
        caption_of_figure = f"{caption} {DIFFERENCES}{some * (len(own) > MOST_ROWS)}"
        document.add_figure(f"{section.slug}-differences", figure, caption_of_figure)
    leaders = [one for group in section.groups for one in report.leaders[group]]
    if not section.x and any(all(one is not planned for planned in own) for one in leaders):
        document.heading("The leaders", level=3)
        document.add_table(f"{section.slug}-leaders", tables.comparison_table(section, leaders), LEADERS)


def _references(document: Document, report: Report, section: Section) -> None:
    if not (table := tables.comparison_table(section, report.with_references)).empty:
        document.heading("Against the references", level=3)
        caption = f"Differences in test {section.metric.title} from the models that the study adds by itself."
        document.add_table(f"{section.slug}-references", table, f"{caption} {INTERVALS}")


def _scores(document: Document, report: Report, section: Section) -> None:
    document.heading("Scores and costs", level=3)
    name, caption = f"{section.slug}-{slugify(section.metric.name)}", f"Test {section.metric.title}: {MEANS}. {COSTS}"
    document.add_table(name, tables.score_table(section, report.published), caption)
    if any(len(group.metrics) > 1 for group in section.groups):
        caption = "The mean test score by every metric. distill report --metric NAME gives any of them its verdicts."
        document.add_table(f"{section.slug}-metrics", tables.metric_table(section), caption)


def _conditions(document: Document, report: Report, section: Section) -> None:
    """Conditions that share a label differ only in data set or in the swept setting, so the first stands for all."""
    document.heading("What each condition is", level=3)
    found: dict[str, str] = {}
    for runs in (runs for group in section.groups for runs in group.judged):
        where = ", ".join(f"{key} {value}" for key, value in section.place(runs.condition).items() if value)
        found.setdefault(section.label(runs.condition), describe(runs) + (f" (Shown for {where}.)" if where else ""))
    document.definitions(found)


def _curves(document: Document, report: Report, section: Section) -> None:
    """A sweep over the data would repeat them for every value, so it leaves them to TensorBoard."""
    if _drawn(report, section) or len(section.groups) > len(section.datasets):
        return
    figures = [(group, figure) for group in section.groups if (figure := curve_figure(group))]
    if figures:
        document.heading("Learning curves", level=3)
    for group, figure in figures:
        document.add_figure(f"{group.slug}-curves", figure, f"Learning curves of {group.title}. {CURVES}")


def _drawn(report: Report, section: Section) -> bool:
    """Whether the digits paper's own figures show this section."""
    return any(paper.name == "digits" and section.groups[0] in paper.groups for paper in report.papers)


def _files(document: Document, report: Report) -> None:
    document.heading("Files")
    names = ["results.csv", "comparisons.csv", *["claims.csv"] * bool(report.papers), "conditions/"]
    document.paragraph("The numbers, and each condition's full config:", {name: name for name in names})
    command = f"tensorboard --logdir {shlex.quote(events.FOLDER)}"
    document.paragraph(f"For all curves, run {command} in this folder, and open:", events.LINKS)


def _provenance(document: Document, report: Report) -> None:
    document.heading("Data and environment")
    for note in report.data_notes:
        document.paragraph(note)
    values: dict[str, dict[str, None]] = {}
    for condition in (condition for group in report.groups for condition in group.conditions):
        for key, value in condition.environment.items():
            if value is not None and key != "libraries":  # The libraries are many, and condition.json has them.
                values.setdefault(key.replace("_", " "), {})[str(value)] = None
    if values:
        document.paragraph("; ".join(f"{key} {', '.join(used)}" for key, used in values.items()) + ".")
