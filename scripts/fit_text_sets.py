"""Run `distill fit` on a public text set, and print its test scores beside its teacher's and TF-IDF's.

python scripts/fit_text_sets.py OUT SET [OPTIONS OF FIT]
python scripts/fit_text_sets.py outputs/fit ag_news:1000 --teacher none device=cpu

SET is a folder of $DISTILL_DATA with train.csv.gz and test.csv.gz. A number after it keeps that many labels, equally of
each class, and leaves the other texts unlabelled. Runs may share OUT. The last line is JSON, with the table's scores.
"""

import json
import re
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

from distill.files import default_data_dir

ROWS = ("student", "its teacher", "TF-IDF")


def fit(out: Path, name: str, options: list[str]) -> dict[str, object]:
    data, _, labels = name.partition(":")
    source, folder = default_data_dir() / data, out / re.sub(r"\W+", "-", " ".join([name, *options]))
    train = source / "train.csv.gz"
    folder.mkdir(parents=True, exist_ok=True)
    if labels:
        rows = pd.read_csv(train, dtype=str, keep_default_na=False)
        place = rows.sample(frac=1, random_state=0).groupby("label").cumcount()
        rows["label"] = rows.label.where(place < int(labels) // rows.label.nunique())
        rows.to_csv(train := folder / "train.csv", index=False)
    files = [train, "--test", source / "test.csv.gz", "--out", folder / "fit"]
    command, began = [sys.executable, "-m", "distill", "fit", *map(str, files), *options], time.perf_counter()
    printed = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    seconds = round(time.perf_counter() - began)
    print(printed)
    lines = {row: line for line in printed.splitlines() for row in ROWS if line.startswith(row)}
    scores = {row: list(map(float, re.findall(r"(\S+) \[", line))) for row, line in lines.items()}
    shipped = next(row for row, line in lines.items() if "(shipped)" in line)
    metrics = json.loads((folder / "fit" / "metrics.json").read_bytes())
    return {"set": name, "options": options, **scores, "seconds": seconds, "shipped": shipped, "its metrics": metrics}


if __name__ == "__main__":
    print(json.dumps(fit(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])))
