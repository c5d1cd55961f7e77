"""report.html, with each of its tables and figures also in files of their own."""

from collections import Counter

import pandas as pd
from matplotlib.figure import Figure

from distill.analysis import markup, sentences
from distill.analysis.claims import NOT_RUN
from distill.analysis.contrasts import Contrast
from distill.analysis.figures import save_figure
from distill.analysis.findings import Report
from distill.analysis.groups import slugify
from distill.analysis.page import Page
from distill.analysis.report import tables
from distill.analysis.report.digits_figures import digits_figures
from distill.analysis.report.plots import curve_figures, difference_figures
from distill.files import write_text

INTERVALS = (
    "The 95 % interval is unadjusted and covers the seeds' noise on this test data; the second interval "
    "resamples the test examples too. Verdicts and p-values are Holm-corrected within an experiment and data set."
)
VERDICTS = f"Differences in the test score, paired by seed. {INTERVALS}"
CLAIMS = (
    "Each claim is a contrast of test accuracies, in points, declared before the run. It is supported if the effect "
    f"lies significantly inside the claimed range, and contradicted if significantly outside. {INTERVALS}"
)
ACCURACY = (
    "Test scores: the mean over seeds ± half of its 95 % interval. Peers count as their mean. Parameters, labels, "
    "steps and training time are those of one learner on one seed, over all of its lessons."
)
TABLE_1 = (
    "Test accuracy in %. Ours: the mean over seeds ± half of its 95 % interval. Published: as the paper prints it, "
    "on the full data sets, so a score on a subset does not compare with it."
)
DIFFERENCES = (
    "Thick bars are unadjusted 95 % intervals over seeds; thin bars resample the test examples "
    "too. Colours are the Holm-corrected verdicts."
)
BANDS = "Means over seeds with 95 % intervals."
CURVES = (
    f"{BANDS} Lessons are aligned at their starts, and a seed that has stopped keeps its last value. "
    "A lesson that conditions share is drawn once, in the first one's colour. The untrained start may be off the scale."
)


class Document(Page):
    def __init__(self, report: Report) -> None:
        self.report, self.folder = report, report.path.parent
        self.files: list[str] = []  # relative to the study's folder
        super().__init__(f"Study {self.folder.resolve().name}")

    def add_table(self, name: str, frame: pd.DataFrame, caption: str) -> None:
        self.table(frame)
        for path, form in {f"tables/{name}.md": markup.markdown, f"tables/{name}.tex": markup.latex}.items():
            write_text(self.folder / path, form(frame, caption))
            self.files.append(path)

    def add_figure(self, name: str, figure: Figure, caption: str) -> None:
        self.figure(save_figure(figure, self.folder / "plots" / name), caption)
        self.files += [f"plots/{name}.png", f"plots/{name}.pdf"]


def write_document(report: Report) -> list[str]:
    """Write the page, tables/ and plots/, and list the files in those two folders."""
    document = Document(report)
    for sentence in [*report.missing, *report.notes]:
        document.warning(sentence)
    for section in (_claims, _verdicts, _differences, _curves, _accuracy, _provenance):
        section(document, report)
    document.write(report.path)
    return document.files


def _claims(document: Document, report: Report) -> None:
    if not report.papers:
        return
    document.heading(f"The claims of {' and '.join(paper.declared['citation'] for paper in report.papers)}")
    document.paragraph(tables.tally(report.tested_claims))
    if run := [claim for claim in report.tested_claims if claim.contrast.note != NOT_RUN]:
        document.paragraph(f"{CLAIMS} claims.csv has every claim's formula.")
        _fragile(document, {f"{claim.text} ({claim.source})": claim.contrast for claim in run})
        document.add_table("claims", tables.claim_table(run), CLAIMS)
    for paper in report.papers:
        if paper.name == "text":
            document.heading("Table 1, ours beside the published figures")
            document.paragraph(TABLE_1)
            document.add_table("table1", tables.published_table(paper), TABLE_1)
        else:
            document.heading("The paper's figures, from this run")
            for name, figure, caption in digits_figures(paper):
                document.add_figure(name, figure, f"{caption} {BANDS}")


def _verdicts(document: Document, report: Report) -> None:
    document.heading("Verdicts")
    document.paragraph(VERDICTS if report.compared else "No two conditions of one experiment and data set to compare.")
    _fragile(document, {f"{x.condition} against {x.baseline} ({x.group.title})": x.contrast for x in report.compared})
    for group in report.groups:
        if comparisons := report.comparisons_in(group):
            document.heading(group.title, level=3)
            table = tables.comparison_table(comparisons)
            document.add_table(f"{group.slug}-comparisons", table, f"{group.title}. {VERDICTS}")
        if references := [one for one in report.with_references if one.group is group]:
            document.paragraph(sentences.against_references(group, references))
            document.add_table(f"{group.slug}-references", tables.comparison_table(references), VERDICTS)


def _fragile(document: Document, contrasts: dict[str, Contrast]) -> None:
    if names := [name for name, contrast in contrasts.items() if contrast.fragile]:
        document.warning(f"These verdicts do not survive resampling the test examples: {'; '.join(names)}.")
    elif any(contrast.tested for contrast in contrasts.values()):
        document.paragraph("Resampling the test examples changes none of these verdicts.")


def _differences(document: Document, report: Report) -> None:
    slugs: Counter[str] = Counter()  # two data sets' names may give one slug
    for dataset in dict.fromkeys(one.group.dataset for one in report.compared):
        slug = f"{slugify(dataset)}-differences"
        for figure in difference_figures([one for one in report.compared if one.group.dataset == dataset]):
            document.add_figure(_numbered(slug, slugs[slug]), figure, f"Paired differences on {dataset}. {DIFFERENCES}")
            slugs[slug] += 1


def _curves(document: Document, report: Report) -> None:
    drawn = [group for paper in report.papers if paper.name == "digits" for group in paper.groups]
    figures = (
        (_numbered(f"{group.slug}-curves", place), figure, f"Learning curves of {group.title}. {CURVES}")
        for group in report.groups
        if group not in drawn
        for place, figure in enumerate(curve_figures(group))
    )
    for place, figure in enumerate(figures):
        if place == 0:
            document.heading("Learning curves")
        document.add_figure(*figure)


def _accuracy(document: Document, report: Report) -> None:
    document.heading("Scores and cost")
    document.paragraph(ACCURACY)
    published = report.published
    for group in report.groups:
        document.heading(group.title, level=3)
        table = tables.score_table(group, published)
        document.add_table(f"{group.slug}-accuracy", table, f"{group.title}. {ACCURACY}")


def _provenance(document: Document, report: Report) -> None:
    document.heading("Data and environment")
    for note in report.data_notes:
        document.paragraph(note)
    values: dict[str, dict[str, None]] = {}
    for runs in (runs for group in report.groups for runs in group.judged):
        for key, value in runs.condition.environment.items():
            if key != "libraries":  # They are many, and condition.json has them.
                values.setdefault(key, {})[str(value)] = None
    if values:
        document.paragraph("; ".join(f"{key}: {', '.join(used)}" for key, used in values.items()) + ".")
    document.paragraph("Each condition's full config is in its folder under conditions/.")


def _numbered(name: str, place: int) -> str:
    return f"{name}-{place + 1}" if place else name
