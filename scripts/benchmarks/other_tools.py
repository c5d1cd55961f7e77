"""One other tool's side of a comparison, as a line of JSON. It runs in those tools' own environment, without distill.

python -P other_tools.py TOOL FOLDER ENCODER ITERATIONS

FOLDER has train.csv and test.csv. The time to fit runs from the first import to the saved model.
"""

import csv
import json
import sys
import time
from collections.abc import Callable
from pathlib import Path

Predict = Callable[[list[str]], list[str]]
LEAST_SECONDS = 1.0


def setfit(texts: list[str], labels: list[str], out: Path, encoder: str, iterations: int) -> Predict:
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    model = SetFitModel.from_pretrained(encoder, device="cpu")
    arguments = TrainingArguments(
        output_dir=str(out.parent / "checkpoints"), num_iterations=iterations, save_strategy="no", report_to="none"
    )
    Trainer(model=model, args=arguments, train_dataset=Dataset.from_dict({"text": texts, "label": labels})).train()
    model.save_pretrained(out)
    return model.predict


def model2vec(texts: list[str], labels: list[str], out: Path, encoder: str, iterations: int) -> Predict:
    from model2vec.distill import distill
    from model2vec.train import StaticModelForClassification

    model = StaticModelForClassification.from_static_model(model=distill(encoder, device="cpu"))
    pipeline = model.fit(texts, labels, device="cpu").to_pipeline()
    pipeline.save_pretrained(str(out))
    return pipeline.predict


def fasttext(texts: list[str], labels: list[str], out: Path, encoder: str, iterations: int) -> Predict:
    """With the epochs and rate of its tutorial, since the defaults learn next to nothing from few labels."""
    import fasttext

    def line(text: str) -> str:
        return " ".join(text.lower().split())

    source = out.parent / "fasttext.txt"
    source.write_text("".join(f"__label__{label} {line(text)}\n" for text, label in zip(texts, labels, strict=True)))
    # Each thread initialises a tenth of the table, so with fewer than its command's 12 a fit can end in NaN.
    model = fasttext.train_supervised(str(source), epoch=25, lr=1.0, thread=12, verbose=0)
    out.mkdir()
    model.save_model(str(out / "model.bin"))
    return lambda texts: [best[0].removeprefix("__label__") for best in model.predict(list(map(line, texts)))[0]]


def texts_per_second(predict: Callable[[list[str]], object], texts: list[str]) -> float:
    """After a small first call, whole passes over the texts for at least a second."""
    predict(texts[:32])
    began, passes = time.perf_counter(), 0
    while not passes or time.perf_counter() - began < LEAST_SECONDS:
        predict(texts)
        passes += 1
    return passes * len(texts) / (time.perf_counter() - began)


def megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file()) / 1e6


def labelled(path: Path) -> tuple[list[str], list[str]]:
    with path.open(encoding="utf-8", newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["label"]]
    return [row["text"] for row in rows], [row["label"] for row in rows]


def measure(tool: str, folder: Path, encoder: str, iterations: int) -> dict[str, float]:
    texts, labels = labelled(folder / "test.csv")
    if tool == "sentence_transformers":
        from sentence_transformers import SentenceTransformer

        return {"texts_per_second": texts_per_second(SentenceTransformer(encoder, device="cpu").encode, texts)}
    fit = {"setfit": setfit, "model2vec": model2vec, "fasttext": fasttext}[tool]
    began = time.perf_counter()
    predict = fit(*labelled(folder / "train.csv"), folder / tool, encoder, iterations)
    seconds = time.perf_counter() - began
    right = sum(str(guess) == label for guess, label in zip(predict(texts), labels, strict=True))
    return {
        "accuracy": right / len(labels),
        "seconds": seconds,
        "megabytes": megabytes(folder / tool),
        "texts_per_second": texts_per_second(predict, texts),
    }


if __name__ == "__main__":
    # The release of transformers that SetFit needs fails to import beside a newer `kernels`, which it does not use.
    sys.modules["kernels"] = None
    print(f"\n{json.dumps(measure(sys.argv[1], Path(sys.argv[2]), sys.argv[3], int(sys.argv[4])))}")
