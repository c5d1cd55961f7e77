"""Nothing is trained twice, and nothing stale or damaged is returned."""

import importlib
import signal
import subprocess
import sys
import textwrap
from functools import partial

import pytest
import torch
from torch import nn

from distill import losses
from distill.data.arrays import from_tensors
from distill.data.dataset import Dataset, Tensors
from distill.models.mlp import MLP
from distill.models.textcnn import TextCNN
from distill.plan import strategies
from distill.plan.lessons import Loss
from distill.plan.optimizer import Optimizer
from distill.recipe import Recipe
from distill.runner.keys import fingerprint
from distill.training.lbfgs import LBFGS


def test_strategies_share_their_first_lessons(bench, trained_lessons):
    setup = bench.setup()
    for name in "direct", "passive", "active", "passive":
        bench.runner(store="shared").run(getattr(strategies, name)(setup), [0, 1])
    assert trained_lessons == [["student"], ["teacher"], ["student"], ["student 1"], ["student", "student 1"]]


def test_stored_outputs_belong_to_their_teacher_and_their_data(bench):
    seen = []
    for data, hidden in (bench.data, 12), (bench.data, 13), (from_tensors(*bench.blobs(seed=1)), 12):
        setup, runner = bench.setup(teacher=Recipe(MLP, {"hidden": hidden})), bench.runner(data, store="shared")
        state = runner.run(strategies.passive(setup), [0])[0][setup.teacher]
        rows = runner.split(0).train.flip(0)
        stored = runner.stored.of(setup.teacher, state, 0, rows)
        torch.testing.assert_close(stored, runner.models.build(setup.teacher, 0, state.model)(data.inputs.values[rows]))
        assert not any(torch.allclose(stored, other) for other in seen)
        seen.append(stored)


def test_any_truncated_file_is_rebuilt(bench):
    setup = bench.setup(epochs=1)
    expected = bench.weights(bench.runner(store="s").run(strategies.passive(setup), [0])[0][setup.student])
    files = [path for path in (bench.folder / "s").rglob("*") if path.is_file() and path.stat().st_size]
    assert {"weights.safetensors", "record.json", "logits.bin", "checksums.json"} <= {path.name for path in files}
    for path in files:
        size = path.stat().st_size
        path.write_bytes(path.read_bytes()[: size // 2])
    assert torch.equal(
        bench.weights(bench.runner(store="s").run(strategies.passive(setup), [0])[0][setup.student]), expected
    )
    for path in files:
        if path.name == "weights.safetensors":
            path.write_bytes(path.read_bytes()[:-4])
    assert torch.equal(
        bench.weights(bench.runner(store="s").run(strategies.passive(setup), [0])[0][setup.student]), expected
    )


def test_the_lock_of_a_dead_job_blocks_nobody(bench):
    store = bench.runner().store
    script = f"""
        import os, pathlib
        from distill.runner.store import Store
        with Store(pathlib.Path({str(store.folder)!r})).locked(["key"]):
            os.kill(os.getpid(), 9)
    """
    assert subprocess.run([sys.executable, "-c", textwrap.dedent(script)]).returncode == -9
    with store.locked(["key"]):
        store.add("key", lambda folder: (folder / "file").write_text("whole"))
    assert store.has("key")


def with_batch_norm(classes):
    return nn.Sequential(nn.Linear(8, 6), nn.BatchNorm1d(6), nn.Dropout(0.3), nn.Linear(6, classes))


def resumable_cases(bench):
    words = torch.randint(2, 400, (200, 7), generator=torch.Generator().manual_seed(0))
    form = {"kind": "text", "vocabulary": [str(word) for word in range(400)]}
    texts = Dataset("texts", Tensors(words, form), torch.arange(200) % 3, ["a", "b", "c"], torch.arange(160, 200))
    scheduled = Optimizer(Recipe(torch.optim.AdamW, {"lr": 0.01}), schedule="cosine")
    contrastive = Loss(Recipe(losses.CRD, {"negatives": 64}), student_layers="pooled", teacher_layers="pooled")
    return {
        "stacked": (bench.setup(Recipe(MLP, {"dropout": 0.2}), optimizer=scheduled, patience=1), None),
        "lbfgs": (bench.setup(optimizer=Optimizer(Recipe(LBFGS, {"iterations": 7}))), None),
        "memory": (bench.setup(Recipe(with_batch_norm), loss=contrastive), None),
        "text": (bench.setup(Recipe(TextCNN, {"width": 8, "dropout": 0.2}), optimizer=scheduled), texts),
    }


@pytest.mark.parametrize("case", ["stacked", "lbfgs", "memory", "text"])
def test_a_run_stopped_again_and_again_equals_an_unbroken_one(bench, case):
    setup, data = resumable_cases(bench)[case]
    lessons, stops = strategies.active(setup), 0

    def stop_soon(steps, share):
        if share < 1 and next(steps, None) is None:
            signal.raise_signal(signal.SIGINT)

    while True:
        try:
            broken = bench.runner(data, store="broken").run(lessons, [0, 1], partial(stop_soon, iter(range(12))))
            break
        except KeyboardInterrupt:
            stops += 1
            assert stops < 40
    assert stops >= 3
    assert not any((bench.folder / "broken" / "checkpoints").iterdir())
    for seed, states in bench.runner(data).run(lessons, [0, 1]).items():
        for learner, state in states.items():
            assert torch.equal(bench.weights(broken[seed][learner]), bench.weights(state))
            assert broken[seed][learner].result.curve == state.result.curve


def test_a_damaged_checkpoint_is_not_trusted(bench):
    setup = bench.setup()
    with pytest.raises(KeyboardInterrupt):
        bench.runner(store="s").run(strategies.direct(setup), [0], lambda share: signal.raise_signal(signal.SIGINT))
    [checkpoint] = (bench.folder / "s").rglob("checkpoint.pt")
    checkpoint.write_bytes(checkpoint.read_bytes()[:2000])
    resumed, unbroken = (bench.runner(store=name).run(strategies.direct(setup), [0])[0][setup.student] for name in "st")
    assert torch.equal(bench.weights(resumed), bench.weights(unbroken))


def test_a_fingerprint_follows_what_a_closure_holds():
    def maker(width):
        return lambda: nn.Linear(width, 2)

    assert fingerprint(maker(1)) == fingerprint(maker(1)) != fingerprint(maker(2))
    assert fingerprint([losses.kd, losses.dkd, losses.kd]) != fingerprint([losses.kd, losses.dkd, losses.dkd])


def test_a_fingerprint_follows_the_users_imports_and_named_files(tmp_path, monkeypatch):
    (tmp_path / "own_method.py").write_text("def loss(a, b, table=None):\n    import own_helper\n    return 0\n")
    (tmp_path / "own_helper.py").write_text("SCALE = 1\n")
    (tmp_path / "table.txt").write_text("1")
    monkeypatch.syspath_prepend(tmp_path)
    recipe = Recipe(importlib.import_module("own_method").loss, {"table": str(tmp_path / "table.txt")})
    seen = [fingerprint(recipe)]
    (tmp_path / "own_helper.py").write_text('"""A docstring."""\n# A comment.\n\nSCALE = (\n  1\n)\n')
    seen.append(fingerprint(recipe))
    (tmp_path / "own_helper.py").write_text("SCALE = 2\n")
    seen.append(fingerprint(recipe))
    (tmp_path / "table.txt").write_text("22")
    assert seen[0] == seen[1]
    assert len({*seen, fingerprint(recipe)}) == 3
