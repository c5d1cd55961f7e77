"""`distill fit` beside SetFit, model2vec and fastText, on 770 labels of Banking77 and the same encoder."""

import json
import os
import subprocess
from pathlib import Path
from unittest.mock import patch

import pandas as pd

from distill.cli.console import print_table
from distill.models.pretrained.encoder import SentenceEncoder
from distill.models.saved import load_model
from scripts.benchmarks import other_tools
from scripts.benchmarks.bench import DISTILL, Bench, Skipped, row, watch
from scripts.benchmarks.other_tools import labelled, megabytes, texts_per_second

ENCODER = "sentence-transformers/all-MiniLM-L6-v2"
LABELS_EACH = 10


def write_files(bench: Bench) -> Path:
    """Ten labels of each class, with the other training texts unlabelled."""
    if bench.other_tools is None:
        raise Skipped("it needs --other-tools, a Python with: pip install setfit 'model2vec[train,distill]' fasttext")
    source, folder = bench.data() / "banking77", bench.folder()
    if not (source / "train.csv.gz").exists():
        raise Skipped(f"it needs train.csv.gz and test.csv.gz, with the columns label and text, in {source}.")
    train, test = (pd.read_csv(source / f"{part}.csv.gz", dtype=str) for part in ("train", "test"))
    if bench.quick:
        train, test = (part[part.label.isin(["0", "1", "2"])] for part in (train, test))
    train = train.sample(frac=1, random_state=0)
    train["label"] = train.label.where(train.groupby("label").cumcount() < LABELS_EACH)
    train.to_csv(folder / "train.csv", index=False)
    test.to_csv(folder / "test.csv", index=False)
    return folder


def other(bench: Bench, tool: str, folder: Path) -> dict[str, float]:
    iterations = 1 if bench.quick else bench.setfit_iterations
    command = [bench.other_tools, "-P", other_tools.__file__, tool, folder, ENCODER, iterations]
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, cwd=folder)
    if done.returncode:
        raise RuntimeError(f"{tool}: {done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


def ours(folder: Path, name: str, *options: str) -> dict[str, float]:
    """With an empty cache, so that the time includes embedding every text."""
    out = folder / name
    with patch.dict(os.environ, DISTILL_CACHE=str(folder / f"{name}-cache")):
        files = folder / "train.csv", "--test", folder / "test.csv", "--out", out
        seconds, _ = watch(*DISTILL, "fit", *files, *options, "device=cpu")
    return {
        "accuracy": json.loads((out / "metrics.json").read_bytes())["accuracy"],
        "seconds": seconds,
        "megabytes": megabytes(out / "model"),
        "texts_per_second": texts_per_second(load_model(out / "model").predict, labelled(folder / "test.csv")[0]),
    }


def run(bench: Bench) -> list[dict]:
    folder, quick = write_files(bench), ["trainer.max_steps=20"] * bench.quick
    found = {"distill": ours(folder, "distill", "--teacher", ENCODER, *quick)}
    found |= {tool: other(bench, tool, folder) for tool in bench.tools}
    table = pd.DataFrame(found).T
    shown = {
        "tool": table.index,
        "accuracy (%)": (100 * table.accuracy).map("{:.1f}".format),
        "time to fit (s)": table.seconds.map("{:.1f}".format),
        "size (MB)": table.megabytes.map("{:.1f}".format),
        "texts a second": table.texts_per_second.map("{:,.0f}".format),
    }
    print_table(pd.DataFrame(shown), f"Banking77; SetFit with num_iterations={bench.setfit_iterations}")
    each = 1e6 / table.texts_per_second
    rows = [
        row("predict from raw texts, each", each["distill"], tool, each[tool], "µs", goal)
        for tool, goal in (("model2vec", 2), ("fasttext", 1))
        if tool in found
    ]
    if "setfit" in found:
        rows.append(row("fit, banking77", table.seconds["distill"], "SetFit", table.seconds["setfit"], "s", 10))
    return rows


def embed(bench: Bench) -> list[dict]:
    folder = write_files(bench)
    own = texts_per_second(SentenceEncoder(ENCODER).embed, labelled(folder / "test.csv")[0])
    theirs = other(bench, "sentence_transformers", folder)["texts_per_second"]
    return [row("embed a banking77 text", 1000 / own, "sentence-transformers", 1000 / theirs, "ms", 2)]
