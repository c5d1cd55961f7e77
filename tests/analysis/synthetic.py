"""Studies with chosen scores, written through `Study` with no training."""

import itertools
import zlib

import numpy as np

from distill.results.records import Condition, Outputs, Result

EXAMPLES = 1000
FAILED = "the loss became nan"


def add(
    study,
    name,
    scores,
    *,
    strategy=None,
    teachers=None,
    seeds=None,
    curve=None,
    luck=None,
    role="student",
    discarded=(),
    **fields,
):
    """Add a condition. `scores` and `teachers` give each seed an accuracy, a tuple for peers, or FAILED.

    They are lists, or dicts by seed. `luck` fixes which examples are right; by default seeds differ.
    """
    roles = {role: scores, "teacher": teachers}
    roles = {role: x if isinstance(x, dict) else dict(enumerate(x)) for role, x in roles.items() if x is not None}
    ended = sorted({seed for by_seed in roles.values() for seed in by_seed})
    fields = {"experiment": "main", "dataset": "digits", "data_digest": "data", "settings": {}, **fields}
    condition = Condition(
        name=name,
        strategy=strategy or name.split(" ")[0],
        identity=name,
        classes=["a", "b"],
        seeds=ended if seeds is None else list(seeds),
        **fields,
    )
    condition = study.register(condition, "{}", named=True)
    for seed in ended:
        results, predicted = [], {}
        for role, by_seed in roles.items():
            peers = by_seed.get(seed, ())
            for peer, score in enumerate(peers if isinstance(peers, tuple) else [peers]):
                if isinstance(score, str):
                    results.append(Result(role, peer, seed, error=score))
                    continue
                size = 1000 if role == "student" else 9000 + 500 * peer
                points = (curve or learning_curve)(seed, score)
                costs = 40, 0.5, 300, size, f"models/{name}/{seed}"
                extra = {"validation_score": score, "discarded": [1] * (seed in discarded), "version": "9.9"}
                results.append(Result(role, peer, seed, None, score, 1 - score, score, *costs, points, **extra))
                generator = np.random.default_rng(luck or [zlib.crc32(name.encode()), seed, peer])
                predicted[results[-1].learner] = np.eye(2)[
                    (generator.permutation(EXAMPLES) < round(score * EXAMPLES)).astype(int)
                ]
        study.record(condition, seed, results, Outputs(np.arange(EXAMPLES), np.ones(EXAMPLES, int), predicted))
    return condition


def learning_curve(seed, score, split="validation", points=5):
    rise = [score * (1 - 0.9 * np.exp(-6 * point / points)) for point in range(points)]
    return [
        {"lesson": 0, "step": 25 * point, "examples": 25 * point, f"{split}_accuracy": x, f"{split}_loss": 1 - x}
        for point, x in enumerate(rise)
    ]


def noisy(mean, key, seeds=5, spread=0.004):
    return np.random.default_rng(key).normal(mean, spread, seeds).round(3).tolist()


# Final accuracies of labels, l2_0, l2_5, l2_10 and smoothed_labels.
DIGITS = {
    "big_ideas": (0.684, 0.644, 0.800, 0.754, 0.710),
    "novice_teacher": (0.684, 0.568, 0.446, 0.161, 0.710),
    "hard_teacher": (0.684, 0.377, 0.497, 0.398, 0.710),
    "low_ability": (0.563, 0.539, 0.537, 0.474, 0.428),
    "hard_student": (0.254, 0.387, 0.723, 0.700, 0.290),
    "expert_teacher": (0.684, 0.701, 0.756, 0.754, 0.710),
    "easy_teacher": (0.684, 0.593, 0.613, 0.572, 0.710),
    "easy_student": (0.636, 0.620, 0.672, 0.678, 0.624),
}


def add_digits(study, experiments=DIGITS, seeds=4):
    def curve(seed, score):
        return learning_curve(seed, score, "test", 21)

    for size, base in {500: 0.81, 1000: 0.85, 2000: 0.87, 4000: 0.89}.items():
        for l2, gain in {0: 0, 5: 0.04, 10: 0.01}.items():
            scores = noisy(base + gain, [size, l2], seeds)
            options = {"strategy": "teacher_only", "experiment": "teacher_size", "curve": curve}
            add(study, f"n{size}_l2_{l2}", None, teachers=scores, **options)
    for figure, experiment in enumerate(experiments):
        for place, name in enumerate(["labels", "l2_0", "l2_5", "l2_10", "smoothed_labels"]):
            taught = name.startswith("l2")
            add(
                study,
                name,
                noisy(DIGITS[experiment][place], [figure, place], seeds),
                teachers=noisy(0.85, place, seeds) if taught else None,
                strategy="passive" if taught else "direct",
                experiment=experiment,
                curve=curve,
            )


def margin(outputs, labels):
    """A user's own metric."""
    return np.median(np.tanh(outputs[:, 1] - outputs[:, 0]) * (2 * labels - 1) - 0.1 * np.abs(outputs).sum(1))


def no_curve(seed, score):
    return []


def add_sweep(study, seeds=3):
    """Two data sets, three numbers of labels and two temperatures. The epochs follow the labels."""
    for dataset, labels in itertools.product(["digits", "mnist"], [1000, 50, 200]):
        data = {"dataset": dataset, "data_digest": f"{dataset} {labels}", "curve": no_curve, "luck": 1}
        settings, base = {"dataset.labels": labels, "trainer.epochs": 10000 // labels}, 0.6 + labels / 5000
        add(study, f"direct dataset.labels={labels}", noisy(base, 0, seeds), settings=settings, **data)
        for temperature in 0.25, 4:
            name = f"passive dataset.labels={labels} loss.temperature={temperature}"
            scores = noisy(base + temperature / 100, 1, seeds)
            add(study, name, scores, settings=settings | {"loss.temperature": temperature}, **data)
