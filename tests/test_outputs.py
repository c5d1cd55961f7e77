import os
import subprocess
import sys
from pathlib import Path

import pytest

from distill.errors import UserError
from distill.files import atomic, write_json, write_text
from distill.outputs import RECORD, check_study, output_files, output_folder, study_report


def write(command, path, text="a,b\n1,2\n", inputs=()):
    with output_files(command, Path(path), inputs=inputs):
        write_text(Path(path), text)


@pytest.fixture(autouse=True)
def in_tmp(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_only_the_same_commands_unedited_output_is_replaced():
    write("predict", "out.csv", "first")
    write("predict", "out.csv", "second")
    with pytest.raises(UserError, match="distill ancova did not write it"):
        write("ancova", "out.csv")
    assert Path("out.csv").read_text() == "second"
    Path("out.csv").write_text("second, corrected")
    with pytest.raises(UserError, match="edited since"):
        write("predict", "out.csv")
    assert Path("out.csv").read_text() == "second, corrected"


@pytest.mark.parametrize("spelling", ["out.csv", "missing/../out.csv", "soft.csv", "hard.csv", "here/out.csv"])
def test_an_input_is_kept_under_any_spelling_even_if_we_wrote_it(spelling):
    write("predict", "out.csv", "first")
    Path("soft.csv").symlink_to("out.csv")
    Path("here").symlink_to(".")
    os.link("out.csv", "hard.csv")
    with pytest.raises(UserError, match="overwrite the input"):
        write("predict", spelling, inputs=["out.csv"])
    assert Path("out.csv").read_text() == "first"


def test_a_file_that_appears_during_the_run_is_kept():
    with pytest.raises(UserError, match="did not write it"), output_files("predict", Path("out.csv")):
        Path("out.csv").write_text("mine")
        write_text(Path("out.csv"), "ours")
    assert Path("out.csv").read_text() == "mine"


def test_a_run_that_fails_halfway_can_be_repeated():
    for text in "first", "second":
        with pytest.raises(KeyboardInterrupt), output_folder("ancova", Path("out"), ["a.csv", "b.csv"]):
            write_text(Path("out/a.csv"), text)
            raise KeyboardInterrupt
    assert Path("out/a.csv").read_text() == "second"


def test_a_folder_that_is_one_output_is_judged_whole():
    def ship(inputs=()):
        with output_folder("fit", Path("out"), ["model"], inputs), atomic(Path("out/model")) as scratch:
            write_text(scratch / "weights", "1")

    ship()
    ship()
    with pytest.raises(UserError, match="overwrite the input"):
        ship(["out/model/weights"])
    Path("out/model/notes.txt").write_text("mine")
    with pytest.raises(UserError, match="edited since"):
        ship()


@pytest.mark.parametrize("name", ["results.csv", "report.html", "report.json", "models/mine.pt", "plots/mine.png"])
def test_a_study_does_not_start_on_a_users_files(name):
    write_text(Path("labels.csv"), "mine")
    check_study(Path())
    write_text(Path(name), "mine")
    with pytest.raises(UserError, match=Path(name).parts[0]):
        check_study(Path())


def test_a_study_without_a_record_stays_writable_and_is_guarded_from_then_on():
    write_json(Path("study.json"), {"format_version": 1})
    for name in "results.csv", "plots/curves.png":
        write_text(Path(name), "old")
    with pytest.raises(UserError, match="overwrite the input"):
        check_study(Path(), ["results.csv"])
    Path(RECORD).unlink()
    with study_report(Path()):
        for name in "results.csv", "plots/curves.png":
            write_text(Path(name), "new")
    Path("plots/curves.png").write_text("retouched")
    with pytest.raises(UserError, match=r"curves\.png"), study_report(Path()):
        write_text(Path("plots/curves.png"), "newer")
    Path("results.csv").write_text("mine")
    with pytest.raises(UserError, match=r"results\.csv"):
        check_study(Path())


def test_a_killed_writers_files_go_and_a_live_writers_stay():
    code = """
from pathlib import Path
from distill.files import atomic
with atomic(Path("slow.csv")) as scratch:
    scratch.write_text("half")
    print(flush=True)
    input()
"""
    Path(".partial-notes").write_text("mine")
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        writer.stdout.readline()
        write_text(Path("other.csv"), "1")
        assert len(list(Path().glob(".partial-*-slow.csv"))) == 1
        writer.kill()
    write_text(Path("other.csv"), "2")
    assert [path.name for path in Path().glob(".partial-*")] == [".partial-notes"]
