import csv
import re
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from markdown_it import MarkdownIt

from distill.analysis import markup
from distill.analysis.findings import Report
from distill.analysis.report import write_report
from distill.analysis.report.sweeps import sweep_figure
from distill.analysis.report.tables import score_table
from distill.results.study import Study
from tests.analysis.synthetic import FAILED, add, add_digits, add_sweep, no_curve, noisy

pytestmark = pytest.mark.figures

HOSTILE = "=1+1 <script>x</script> [bold]$\\frac$ a|b *c* _d_ 50% & #{e} 中\x1b[2J\n../f"


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path / "my study's folder")


def names(folder):
    return sorted(path.name for path in folder.iterdir())


def test_the_command_on_a_running_and_partly_failed_study(study, cli, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    add(study, "direct", noisy(0.9, 0, seeds=8))
    add(study, "direct_longer", noisy(0.97, 1, seeds=8), seeds=range(10))
    add(study, "passive", [0.777, FAILED], teachers=[0.97, 0.98])
    add(study, "active", [], seeds=range(5))
    run = cli("report", study.folder)
    assert run.returncode == 0
    assert re.search(r"direct_longer +direct +\+\d\.\d\d ± .* better", run.stdout)
    assert re.search(r"passive +student +1/2 +1 failed", run.stdout)
    command = run.stdout.splitlines()[-1].removeprefix("Curves: ")
    assert shlex.split(command) == ["tensorboard", "--logdir", str(study.folder / "tensorboard")]

    page = (study.folder / "report.html").read_text(encoding="utf-8")
    for text in (run.stdout, re.sub(r'src="data:[^"]*"', "", page)):
        assert f"seed 1 failed: {FAILED}" in text
        assert "active: 5 of 5 seeds missing" in text
        assert "77.7" not in text
    assert page.count("<img") == page.count('src="data:image/png') == 2
    assert names(study.folder / "plots") == [
        f"{name}.{kind}" for name in ("main-digits-curves", "main-digits-differences") for kind in ("pdf", "png")
    ]
    assert names(study.folder / "tables") == [
        f"main-digits-{name}.{kind}" for name in ("accuracy", "comparisons", "metrics") for kind in ("md", "tex")
    ]
    comparisons = pd.read_csv(study.folder / "comparisons.csv")
    assert comparisons.verdict.fillna("").tolist() == ["better", "", "", "", "", ""]
    assert not (study.folder / "claims.csv").exists()


def test_an_empty_study(study, cli):
    assert "no conditions yet" in cli("report", study.folder).stdout
    assert pd.read_csv(study.folder / "results.csv").empty
    assert "verdict" in pd.read_csv(study.folder / "comparisons.csv")


def test_mistakes_get_one_message_and_write_nothing(study, cli, tmp_path):
    add(study, "direct", [0.9])
    for arguments, cause in [
        ([tmp_path], "not a study"),
        ([study.folder, "--baseline", "x"], "no condition 'x'"),
        ([study.folder, "--metric", "f1"], "macro_f1"),
        ([study.folder, "--metric", "agreement"], "a teacher"),
        ([study.folder, "--margin", "nan"], "margin"),
        ([study.folder, "--x", "lr"], "differ in lr"),
    ]:
        run = cli("report", *arguments)
        assert (run.returncode, run.stderr.count("\n")) == (2, 1)
        assert cause in run.stderr
    assert not (study.folder / "results.csv").exists()


def test_a_paper_is_remembered_and_only_our_stale_plots_are_removed(study, cli):
    add(study, "labels", [0.6], strategy="direct", experiment="easy_student")
    write_report(study)
    assert (study.folder / "plots" / "easy_student-digits-curves.png").exists()
    (study.folder / "plots" / "mine.png").touch()
    add_digits(study, ["big_ideas"], seeds=2)
    write_report(study, paper="digits")
    (study.folder / "claims.csv").unlink()

    run = cli("report", study.folder)
    assert "about 70" in run.stdout
    assert "not run" in run.stdout
    assert len(pd.read_csv(study.folder / "claims.csv")) == 34
    assert [name for name in names(study.folder / "plots") if name.endswith(".png")] == [
        *("figure1-teacher_size.png", "figure2-big_ideas.png", "mine.png")
    ]


def test_hostile_names_stay_text(study, cli):
    fields = {"experiment": HOSTILE, "dataset": HOSTILE, "data_notes": [HOSTILE], "environment": {HOSTILE: HOSTILE}}
    add(study, HOSTILE, noisy(0.9, 0), strategy="direct", settings={HOSTILE: HOSTILE}, **fields)
    add(study, "passive", noisy(0.8, 1), **fields)
    add(study, "active", [HOSTILE], **fields)
    run = cli("report", study.folder)
    assert "[bold]" in run.stdout
    assert "\x1b" not in run.stdout
    page = (study.folder / "report.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    for name in ("results.csv", "comparisons.csv"):
        with (study.folder / name).open(encoding="utf-8", newline="") as file:
            found = [cell for row in csv.reader(file) for cell in row if "1+1" in cell]
        assert found
        assert not any(cell.startswith("=") for cell in found)
    assert names(study.folder.parent) == [study.folder.name]


def test_markdown_renders_to_the_cells_own_text():
    text = markup.markdown(pd.DataFrame({"name": [HOSTILE, "direct_longer"], "p": ["<0.001", "0.5"]}), "# caption")
    assert "| direct_longer |" in text
    inline = [token.children for token in MarkdownIt().enable("table").parse(text) if token.type == "inline"]
    assert {child.type for children in inline for child in children} == {"text"}
    assert [children[0].content for children in inline[2:4]] == [
        " ".join(HOSTILE.replace("\x1b", " ").split()),
        "<0.001",
    ]


def test_latex_is_escaped():
    frame = pd.DataFrame({"name": ["[a]_b & \\c{d} 5% $#~^\nλ"], "gain": ["−1.0 ± 0.5"]})
    lines = markup.latex(frame, "one\n\\two").splitlines()
    assert lines[0] == r"% one \textbackslash{}two"
    assert lines[7] == (
        r"{[}a]\_b \& \textbackslash{}c\{d\} 5\% \$\#\textasciitilde{}\textasciicircum{} $\lambda$"
        r" & $-$1.0 $\pm$ 0.5 \\"
    )


def test_teachers_of_unlike_size_get_a_row_each(study):
    add(study, "assistant", [(0.8, 0.9)], teachers=[(0.9, 0.96)])
    table = score_table(Report(study, None, []).sections[0], {})
    assert table[["Model", "Accuracy (%)", "Parameters"]].to_numpy().tolist() == [
        ["2 students", "85.00", "1,000"],
        ["2 teachers", "93.00", ""],
        ["teacher 0", "90.00", "9,000"],
        ["teacher 1", "96.00", "9,500"],
    ]


def test_two_processes_report_at_once_without_torch(study):
    add(study, "direct", noisy(0.9, 0), curve=lambda seed, score: [])
    script = "import sys; from distill.cli.main import main; main(); assert 'torch' not in sys.modules"
    command = [sys.executable, "-c", script, "report", study.folder]
    jobs = [subprocess.Popen(command, stdout=subprocess.DEVNULL) for _ in range(2)]
    assert [job.wait() for job in jobs] == [0, 0]
    assert len(pd.read_csv(study.folder / "results.csv")) == 5
    assert len(list(study.folder.glob("tensorboard/*/student/*"))) == 1


def lesson(learners, terms, unlabelled=0):
    return {
        "learners": [{"name": name, "role": "student", "model": "MLP", "view": "affine"} for name in learners],
        "terms": [{"loss": loss, "sources": sources, "weight": weight} for loss, sources, weight in terms],
        **{"labelled": 100, "unlabelled": unlabelled, "selection": "best"},
    }


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    """A reported study with a sweep, and an experiment with long names."""
    study = Study.create(tmp_path_factory.mktemp("sweep"))
    add_sweep(study)
    first = lesson(["teacher"], [("cross_entropy", [], 1)])
    lessons = [first, lesson(["student"], [("kd", ["teacher"], 0.5)], 3000)]
    fields = {"experiment": "long", "curve": no_curve, "environment": {"git_commit": None, "torch": "2"}}
    for place, name in enumerate(
        ["direct", "direct_longer", "passive teacher_optimizer.schedule=cosine loss=" + "w" * 45]
    ):
        add(study, name, noisy(0.8, place), lessons=lessons, **fields)
    write_report(study)
    return study.folder


def test_a_sweep_gives_one_table_and_one_figure(sweep):
    assert [name for name in names(sweep / "plots") if name.startswith("main")] == [
        f"main-by-dataset_labels.{kind}" for kind in ("pdf", "png")
    ]
    header, _, *rows = (sweep / "tables" / "main-by-dataset_labels.md").read_text().split("\n\n")[0].splitlines()
    assert header == "| Data set | Condition | 50 | 200 | 1000 |"
    assert [row.split(" | ")[1] for row in rows] == [
        "direct",
        *(f"passive loss.temperature={t}" for t in (0.25, 4)),
    ] * 2
    results = pd.read_csv(sweep / "results.csv").query("experiment == 'main'")
    assert set(results["dataset.labels"]) == {50, 200, 1000}
    assert results["loss.temperature"].isna().tolist() == (results.strategy == "direct").tolist()

    section = Report(Study(sweep), x="loss.temperature").sections[0]
    panels = sweep_figure(section).axes
    assert [(axes.get_title(), len(axes.lines)) for axes in panels] == [("digits", 6), ("mnist", 6)]
    direct, passive = panels[0].lines[:2]
    assert list(passive.get_xdata()) == [0.25, 4]
    assert (np.ptp(direct.get_ydata()), np.ptp(passive.get_ydata())) == pytest.approx((0, 3.75), abs=0.1)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_tables_fit_an_article(sweep, tmp_path):
    tables = "".join(rf"\input{{{path}}}\clearpage" for path in sweep.glob("tables/*.tex"))
    (tmp_path / "paper.tex").write_text(
        rf"\documentclass{{article}}\usepackage{{booktabs}}\begin{{document}}{tables}\end{{document}}"
    )
    run = subprocess.run(
        ["pdflatex", "-interaction=nonstopmode", "paper.tex"], cwd=tmp_path, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stdout
    assert "Overfull" not in run.stdout


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_the_page_in_a_browser(sweep):
    playwright = pytest.importorskip("playwright.sync_api")
    flags = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
    too_wide = "[...document.querySelectorAll('html, .table')].filter(x => x.scrollWidth > x.clientWidth).length"
    with playwright.sync_playwright() as driver:
        page = driver.chromium.launch(executable_path=shutil.which("chromium"), args=flags).new_page()
        page.goto((sweep / "report.html").as_uri())
        # The last width is that of an A4 page inside its margins.
        for media, width in ("screen", 1300), ("screen", 950), ("screen", 360), ("print", 700):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(too_wide) == 0, (media, width)
        assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True, True]
        text = page.inner_text("body")
        links = page.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert text.split("\n")[2].startswith(
        "main on digits (dataset.labels=1000): passive loss.temperature=4 has the best"
    )
    assert (
        "Then the student (MLP) learns from the teacher (kd, weight 0.5), on 100 labelled and 3,000 unlabelled "
        "examples, seen through the view affine. The epoch with the best validation accuracy is kept."
    ) in text
    assert "None" not in text
    files = {link for link in links if not link.startswith(("#", "http"))}
    assert all((sweep / name).exists() for name in files)
    assert files >= {
        path.relative_to(sweep).as_posix()
        for path in [*sweep.glob("*.csv"), *sweep.glob("plots/*"), *sweep.glob("tables/*")]
    }
