"""Which output of a teacher made elsewhere stands for which of the data set's classes."""

import re
from collections.abc import Sequence

import torch
from torch import Tensor

from distill.errors import UserError
from distill.wording import listed

NUMBERED = re.compile(r"(?:label[_ ]?)?([-+]?\d+)(?:\.0)?")
CONFIRMING_EXAMPLES = 256
SET_ORDER = "Set teacher.class_order=[...] to the data's class for each of the teacher's, in that order."


def teacher_columns(outputs: Sequence[str], classes: Sequence[str], class_order: Sequence[str] | None) -> list[int]:
    """For each class, the position of its output. `class_order` renames the outputs."""
    if len(outputs) != len(classes):
        raise UserError(
            f"The teacher has {len(outputs)} classes ({listed(outputs, 12)}), "
            f"but the data has {len(classes)} ({listed(classes, 12)})."
        )
    if class_order is not None:
        if columns := by_name(class_order, classes):
            return columns
        raise UserError(f"teacher.class_order must name each of the data's classes once: {listed(classes, 12)}.")
    if columns := by_name(outputs, classes):
        return columns
    output_ranks, class_ranks = ranks(outputs), ranks(classes)
    if output_ranks or class_ranks:
        positions = range(len(classes))
        return [(output_ranks or positions).index(rank) for rank in class_ranks or positions]
    raise UserError(
        f"The teacher's classes ({listed(outputs, 12)}) are not the data's ({listed(classes, 12)}). {SET_ORDER}"
    )


def confirm_order(logits: Tensor, labels: Tensor, classes: Sequence[str]) -> None:
    """Refuse a teacher that fits these labels far better with its outputs in another order.

    Half of the examples propose that order and the others judge it, since some order fits any few by chance.
    """
    from scipy.optimize import linear_sum_assignment

    chosen, count = logits.argmax(1), len(classes)
    confusion = torch.bincount(chosen[::2] * count + labels[::2], minlength=count**2).view(count, count)
    meaning = torch.from_numpy(linear_sum_assignment(confusion + torch.eye(count) / 2, maximize=True)[1])
    chosen, labels = chosen[1::2], labels[1::2]
    as_given, reordered = chosen == labels, meaning[chosen] == labels
    gained, lost = int((reordered & ~as_given).sum()), int((as_given & ~reordered).sum())
    if gained > 2 * lost and gained - lost > 3 * (gained + lost) ** 0.5:
        worst = int(chosen[reordered & ~as_given].mode().values)
        raise UserError(
            f"The teacher's classes seem to be in another order than the data's: its output taken for "
            f"{classes[worst]!r} mostly picks {classes[int(meaning[worst])]!r}. Of {len(labels)} training labels "
            f"it gets {int(as_given.sum())} right, and reordered {int(reordered.sum())}. {SET_ORDER}"
        )


def by_name(outputs: Sequence[str], classes: Sequence[str]) -> list[int] | None:
    for spelling in str, plain:
        position = {spelling(name): column for column, name in enumerate(outputs)}
        if len(position) == len(outputs) == len(classes) and set(position) == set(map(spelling, classes)):
            return [position[spelling(name)] for name in classes]
    return None


def plain(name: str) -> str:
    return name.strip().casefold()


def ranks(names: Sequence[str]) -> list[int] | None:
    """Each name's place in numeric order, if all are numbers or like LABEL_0."""
    numbers = [int(match[1]) for name in names if (match := NUMBERED.fullmatch(plain(name)))]
    place = {number: rank for rank, number in enumerate(sorted(set(numbers)))}
    return [place[number] for number in numbers] if len(place) == len(names) else None
