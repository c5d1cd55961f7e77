"""Size and CPU time of a saved text student and its Hugging Face teacher, on one thread and SST-2's test texts.

python scripts/sst2_latency.py STUDENT_FOLDER TEACHER_NAME
"""

import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
import torch
from torch import nn

from distill.data import tokens
from distill.data.dataset import Inputs
from distill.data.text import sets as text_sets
from distill.files import default_data_dir
from distill.models.inference import logits
from distill.models.saved import load_model
from distill.teachers.huggingface import HuggingFace

SINGLE_TEXTS = 200


def milliseconds(work: Callable[[Any], object], plan: Sequence[Any]) -> float:
    """For the whole plan, which is repeated until that has taken a second."""
    began, passes = time.process_time(), 0
    while (spent := time.process_time() - began) < 1:
        for entry in plan:
            work(entry)
        passes += 1
    return 1000 * spent / passes


@torch.no_grad()
def measure(model: nn.Module, encode: Callable[[Sequence[str]], Inputs], texts: list[str]) -> dict[str, float]:
    def label(batch: list[str]) -> None:
        logits(model, encode(batch))

    singles = [[text] for text in texts[:SINGLE_TEXTS]]
    encoded = [encode(single).take(torch.arange(1)) for single in singles]
    label(texts[:8])  # compiles and allocates
    return {
        "parameters (millions)": sum(weight.numel() for weight in model.parameters()) / 1e6,
        "weights (MB)": sum(weight.nbytes for weight in model.parameters()) / 1e6,
        "one text, model alone (ms)": milliseconds(model, encoded) / len(singles),
        "one text, with tokenising (ms)": milliseconds(label, singles) / len(singles),
        "in batches, with tokenising (ms a text)": milliseconds(label, [texts]) / len(texts),
    }


def main(student_folder: str, teacher_name: str) -> None:
    torch.set_num_threads(1)
    data = text_sets.load(name="sst2", data_dir=default_data_dir())
    every = data.texts()
    texts = [every[row] for row in data.test_rows.tolist()]
    student, teacher = load_model(student_folder), HuggingFace(data.classes, teacher_name)
    table = pd.DataFrame(
        {
            "teacher": measure(teacher, teacher.encode, texts),
            "student": measure(student.module, tokens.encoder(student.form), texts),
        }
    )
    print(table.assign(ratio=table["teacher"] / table["student"]).round(3).to_string())


if __name__ == "__main__":
    main(*sys.argv[1:])
