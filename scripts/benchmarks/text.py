"""A training step of the text models against the stock loops."""

from distill.models.fast import adam, pooling, recurrence  # noqa: F401  (compiled once, before anything is measured)
from scripts.benchmarks import stock_text
from scripts.benchmarks.bench import Bench, Run, row

LONG_TEXTS = ("imdb", "yelp")
# By family and whether texts are long: our steps, then the goals against the plain and the best stock loop.
TARGETS = {
    ("textcnn", False): (500, 15, 4),
    ("textcnn", True): (300, 12, 10),
    ("lstm", False): (120, 5, 3),
    ("lstm", True): (50, 3.5, 3),
}
STOCK_STEPS = 10


def train(bench: Bench, family: str, dataset: str, *overrides: str, device: str = "cpu") -> Run:
    """One seed, directly on labels unless the overrides name a strategy."""
    stock_text.load(dataset, bench.data())  # tokenised beforehand, as for the stock loops
    steps = TARGETS[family, dataset in LONG_TEXTS][0] // (3 if "strategy=teacher_only" in overrides else 1)
    models = f"dataset={dataset}", f"student={family}", f"teacher={family}"
    return bench.train(
        *models,
        "seeds=1",
        "linear_reference=false",
        f"trainer.max_steps={bench.steps(steps)}",
        *overrides,
        device=device,
    )


def compare(bench: Bench, role: str, family: str, dataset: str) -> list[dict]:
    ours = train(bench, family, dataset, *(["strategy=teacher_only"] if role == "teacher" else [])).step_ms(role)
    data, steps = stock_text.load(dataset, bench.data()), bench.steps(STOCK_STEPS)
    stock = {loop: stock_text.step_ms(loop, family, role, data, steps) for loop in ("plain", "fused", "sparse")}
    _, over_plain, over_best = TARGETS[family, dataset in LONG_TEXTS]
    # TextCNN is held to the fastest stock loop of any kind, the LSTM to the fastest with Adam's result.
    best = min(("fused", "sparse"), key=stock.__getitem__) if family == "textcnn" else "fused"
    goals = {"plain": over_plain, best: over_best}
    names = {"plain": "plain loop", "fused": "bucketed, fused Adam", "sparse": "bucketed, SparseAdam"}
    work = f"{family} {role} step, {dataset}"
    return [row(work, ours, names[loop], ms, "ms", goals.get(loop)) for loop, ms in stock.items()]


def _students(bench: Bench, *datasets: str) -> list[dict]:
    cases = [(family, dataset) for family in ("textcnn", "lstm") for dataset in datasets]
    return [found for case in cases for found in compare(bench, "student", *case)]


def students(bench: Bench) -> list[dict]:
    return _students(bench, "ag_news", "imdb")


def more_data(bench: Bench) -> list[dict]:
    return _students(bench, "dbpedia", "yelp")


def teachers(bench: Bench) -> list[dict]:
    # The LSTM teacher on IMDB would take as long as all other benchmarks together.
    cases = ("textcnn", "ag_news"), ("textcnn", "imdb"), ("lstm", "ag_news")
    return [found for case in cases for found in compare(bench, "teacher", *case)]
