"""Whole commands: predict, the main job, reproduce digits and --help."""

import contextlib
import io
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import torch

from distill.cli.main import main
from distill.data import digits
from distill.data.tokens import encode
from distill.models.saved import load_model
from scripts.benchmarks import stock_text, text
from scripts.benchmarks.bench import DISTILL, Bench, Skipped, row, watch

HELP_SECONDS, MAIN_JOB_SECONDS = 0.3, 45


def _our_predict(model: Path, source: Path, out: Path) -> None:
    with contextlib.redirect_stdout(io.StringIO()):
        main(["predict", str(model), str(source), "--out", str(out)])


@torch.inference_mode()
def _stock_predict(model: Path, source: Path, out: Path) -> None:
    saved = load_model(model)
    network = stock_text.CNN(len(saved.form["vocabulary"]), len(saved.classes), teacher=False).eval()
    network.load_state_dict(saved.module.state_dict())
    tokens = encode(pd.read_csv(source, keep_default_na=False).text.tolist(), saved.form)
    logits = torch.cat([network(tokens.take(rows)) for rows in torch.arange(len(tokens)).split(stock_text.BATCH)])
    table = pd.DataFrame(logits.softmax(1).numpy(), columns=[f"p_{name}" for name in saved.classes])
    table.insert(0, "prediction", np.array(saved.classes)[logits.argmax(1).numpy()])
    table.to_csv(out, index=False)


def predict(bench: Bench) -> list[dict]:
    """From loading the model to the written file. A first call on a few texts keeps both sides' imports out."""
    run, folder = text.train(bench, "textcnn", "imdb"), bench.folder()
    model, data = run.folder / run.results.model_path[0], stock_text.load("imdb", bench.data())
    texts = data.texts()
    table = pd.DataFrame({"text": [texts[i] for i in data.test_rows[: 1000 if bench.quick else None].tolist()]})
    table[:10].to_csv(folder / "few.csv", index=False)
    table.to_csv(folder / "all.csv", index=False)

    def timed(function: Callable[[Path, Path, Path], None]) -> tuple[float, pd.DataFrame]:
        out = bench.folder()
        function(model, folder / "few.csv", out / "few.csv")
        began = time.perf_counter()
        function(model, folder / "all.csv", out / "all.csv")
        return time.perf_counter() - began, pd.read_csv(out / "all.csv").filter(like="p_")

    (ours, found), (stock, expected) = timed(_our_predict), timed(_stock_predict)
    if not np.allclose(found, expected, atol=1e-3):
        raise RuntimeError("predict and the stock loop give different probabilities.")
    return [row(f"predict, textcnn, {len(table):,} imdb texts", ours, "batched stock loop", stock, "s", 5)]


def reproduce(bench: Bench) -> list[dict]:
    if bench.yardstick is None:
        raise Skipped("it needs --yardstick, a script that runs the digits study one network at a time.")
    folder, data, seeds = bench.folder(), digits.load(), 2 if bench.quick else 10
    np.savez(folder / "digits.npz", X=data.inputs.values.numpy(), y=data.labels.numpy())
    theirs, _ = watch(sys.executable, bench.yardstick, folder / "digits.npz", "--seeds", seeds)
    ours, _ = watch(*DISTILL, "reproduce", "digits", f"seeds={seeds}", "device=cpu", f"out='{folder / 'study'}'")
    return [row(f"reproduce digits, {seeds} seeds", ours, "one network at a time", theirs, "s", 2)]


def main_job(bench: Bench) -> list[dict]:
    seeds = f"seeds={2 if bench.quick else 10}"
    seconds, _ = watch(*DISTILL, "train", "experiment=few_labels", seeds, "device=cpu", f"out='{bench.folder()}'")
    return [row("the main job", seconds, "the limit", MAIN_JOB_SECONDS, "s", 1)]


def help_time(bench: Bench) -> list[dict]:
    seconds = float(np.median([watch(*DISTILL, "--help")[0] for _ in range(5)]))
    return [row("distill --help", seconds, "the limit", HELP_SECONDS, "s", 1)]
