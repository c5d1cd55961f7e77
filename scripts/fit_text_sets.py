"""Run `distill fit` with no options on public text sets, and print its test accuracy beside its references'.

python scripts/fit_text_sets.py OUT ag_news:200 banking77:770 banking77

Each name is a folder of $DISTILL_DATA with train.csv.gz and test.csv.gz. A number keeps that many labels, equally of
each class, and leaves the other texts unlabelled.
"""

import json
import subprocess
import sys
from pathlib import Path

import pandas as pd

from distill.files import default_data_dir


def fit(out: Path, name: str, labels: str) -> dict[str, float]:
    source = default_data_dir() / name
    train = source / "train.csv.gz"
    if labels:
        rows = pd.read_csv(train, dtype=str, keep_default_na=False)
        place = rows.sample(frac=1, random_state=0).groupby("label").cumcount()
        rows["label"] = rows.label.where(place < int(labels) // rows.label.nunique())
        rows.to_csv(train := out / f"{name}-{labels}.csv", index=False)
    folder = out / f"{name}-{labels or 'all'}"
    files = [train, "--test", source / "test.csv.gz", "--out", folder]
    subprocess.run([sys.executable, "-m", "distill", "fit", *map(str, files)], check=True)
    return json.loads((folder / "metrics.json").read_bytes())


if __name__ == "__main__":
    out, *sets = sys.argv[1:]
    Path(out).mkdir(parents=True, exist_ok=True)
    print(pd.DataFrame({name: fit(Path(out), *name.partition(":")[::2]) for name in sets}).T.round(4).to_string())
