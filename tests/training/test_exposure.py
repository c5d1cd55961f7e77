import pytest
import torch

from distill.data.arrays import from_tensors
from distill.data.dataset import Dataset, Tensors
from distill.data.splits import Splitting
from distill.errors import UserError
from distill.runner.leaks import exposure, refuse_if_exposed


def examples(kind, seed, count=3000):
    generator = torch.Generator().manual_seed(seed)
    if kind == "text":
        return torch.randint(1, 50, (count, 6), generator=generator)
    return torch.randint(256, (count, *{"vector": [3], "image": [3, 6, 6]}[kind]), generator=generator).float()


def seen_as(values):
    data = from_tensors(values, torch.arange(len(values)) % 2)
    return data.inputs, Splitting().split(data, 0)


@pytest.mark.parametrize("kind", ["vector", "image", "text"])
def test_a_teacher_that_saw_the_test_examples_is_refused_whatever_rows_were_added(kind):
    values = examples(kind, 0)
    then = exposure(*seen_as(values))
    refuse_if_exposed("teacher", then, *seen_as(values))
    refuse_if_exposed("teacher", then, *seen_as(examples(kind, 1)))

    grown = torch.cat([examples(kind, 2, 7), values])
    grown = {"vector": grown, "image": (grown - 99) / 7, "text": torch.nn.functional.pad(grown, (0, 2))}[kind]
    with pytest.raises(UserError, match=r"trained on about [789]\d% of this test set"):
        refuse_if_exposed("teacher", then, *seen_as(grown))


def test_texts_keep_their_test_set():
    texts = Tensors(examples("text", 0, 9), {"kind": "text"})
    with pytest.raises(UserError, match="not for texts"):
        Splitting(reshuffle=True).split(Dataset("texts", texts, torch.arange(9) % 2, ["a", "b"], torch.arange(2)), 0)
