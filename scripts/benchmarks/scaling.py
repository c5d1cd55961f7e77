"""A step's cost against the vocabulary's size, and peak memory."""

import json
import sys

import numpy as np
import pandas as pd

from scripts.benchmarks import text
from scripts.benchmarks.bench import Bench, row, watch

TEXTS, COMMON_WORDS, COMMON_EACH, RARE_EACH = 40_000, 2_000, 32, 8
SAME_WITHIN = 1.15


def _step_ms(bench: Bench, size: int) -> float:
    """On made-up texts that use `size` words in all, but about as many in a batch whatever the size."""
    random, folder = np.random.default_rng(0), bench.folder()
    shares = 1 / np.arange(1, COMMON_WORDS + 1)
    common = random.choice(COMMON_WORDS, (TEXTS, COMMON_EACH), p=shares / shares.sum())
    rare = COMMON_WORDS + random.permutation(TEXTS * RARE_EACH).reshape(TEXTS, -1) % (size - COMMON_WORDS)
    texts = [" ".join(f"w{word}" for word in words) for words in np.hstack([common, rare]).tolist()]
    table = pd.DataFrame({"label": common[:, 0] % 4, "text": texts})
    table[100:].to_csv(folder / "train.csv", index=False)
    table[:100].to_csv(folder / "test.csv", index=False)
    files = (f"dataset.{part}='{folder / part}.csv'" for part in ("train", "test"))
    steps = f"trainer.max_steps={bench.steps(500)}"
    run = bench.train("dataset=text_files", *files, f"dataset.vocabulary={size}", "seeds=1", steps)
    words = len(json.loads((run.folder / run.results.model_path[0] / "vocabulary.json").read_bytes()))
    if words < 0.99 * size:
        raise RuntimeError(f"The vocabulary has {words:,} words instead of {size:,}.")
    return run.step_ms()


def vocabulary(bench: Bench) -> list[dict]:
    small, large = _step_ms(bench, 30_000), _step_ms(bench, 300_000)
    return [row("textcnn step, 300,000 words", large, "30,000 words", small, "ms", 1 / SAME_WITHIN)]


def memory(bench: Bench) -> list[dict]:
    """The whole command, which also evaluates, saves and reports, against a process that only trains."""
    rows = []
    for family, dataset in ("textcnn", "ag_news"), ("textcnn", "imdb"), ("lstm", "imdb"):
        ours = text.train(bench, family, dataset).peak_mb
        plain = sys.executable, "-m", "scripts.benchmarks.stock_text", family, dataset, bench.data(), bench.steps(5)
        rows.append(row(f"peak memory, {family}, {dataset}", ours, "plain loop", watch(*plain)[1], "MB", 1))
    return rows
