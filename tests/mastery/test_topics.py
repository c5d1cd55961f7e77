import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit

from distill.mastery.level import prior_log_odds

TOPICS = {topic: [f"{topic}_{n}" for n in range(4)] for topic in ["area", "sums", "<i>ratio"]}


def draw(spread, learners=200):
    """A log, and who has mastered what."""
    random = np.random.default_rng(0)
    mastered = random.random((learners, 3)) < expit(spread * random.normal(size=(learners, 1)))
    learner, exercise = np.divmod(np.arange(learners * 24) // 2, 12)
    correct = random.random(len(learner)) < np.where(mastered[learner, exercise // 4], 0.85, 0.3)
    names = np.concatenate(list(TOPICS.values()))
    return pd.DataFrame({"student": learner, "exercise": names[exercise], "correct": correct}), mastered


@pytest.fixture
def run(cli, tmp_path):
    def fit(log, topics=TOPICS):
        log.to_csv(tmp_path / "log.csv", index=False)
        pd.Series(topics, name="Exercise").explode().rename_axis("Topic").to_csv(tmp_path / "map.csv")
        done = cli("mastery", "fit", tmp_path / "log.csv", "--topics", tmp_path / "map.csv", "--out", tmp_path)
        assert done.returncode == 0, done.stderr
        return pd.read_csv(tmp_path / "topics.csv", index_col=["learner", "topic"]), done.stdout

    return fit


@pytest.mark.parametrize("spread", [0, 3])
def test_topics_share_strength_only_where_it_helps(run, spread):
    log, mastered = draw(spread)
    table, said = run(log[(log.student >= 30) | ~log.exercise.str.startswith("area")])
    assert ((table.p_mastered > 0.5) == mastered.ravel())[90:].mean() > 0.9
    untried = table.xs("area", level="topic")[:30]
    assert set(untried.status) == {"too little evidence"} and ("other topics count too" in said) == bool(spread)
    if spread:
        assert untried.p_mastered[mastered[:30, 1:].all(axis=1)].mean() > 0.7
        assert untried.p_mastered[~mastered[:30, 1:].any(axis=1)].mean() < 0.3
    else:
        assert np.ptp(untried.p_mastered) < 1e-9


@pytest.mark.parametrize("spread", [0, 1, 4])
def test_the_level_keeps_each_topics_share_and_ignores_its_own_evidence(spread):
    odds = prior_log_odds(np.array([[0.0, 0], [5, 0]]), np.array([0.2, 0.9]), spread)
    np.testing.assert_allclose([*odds[0], odds[1, 0]], logit([0.2, 0.9, 0.2]), atol=1e-3)
    assert (odds[1, 1] > odds[0, 1] + 0.01) == bool(spread)


def test_a_learner_is_sent_to_their_weak_exercise(run, tmp_path):
    weak = [(999, f"area_{n}", answer < right) for n, right in enumerate([6, 2, 0, 2]) for answer in range(6)]
    log = draw(0)[0]
    table, _ = run(pd.concat([log, pd.DataFrame(weak, columns=log.columns)]))
    assert table.loc[999, "area"].tolist()[1:] == ["not yet", "area_2", 24, 10]
    assert (table.practise_next.isna() == (table.status == "mastered")).all()
    assert all(name in TOPICS[topic] for (_, topic), name in table.practise_next.dropna().items())
    page = (tmp_path / "report.html").read_text()
    assert "&lt;i&gt;ratio" in page and "<i>ratio" not in page and "the first 200 learners" in page


def test_what_cannot_be_fitted_is_named_and_the_rest_goes_on(run, tmp_path):
    log = draw(0, learners=40)[0]
    easy = log[log.exercise.str.startswith("area")].assign(exercise=lambda log: "easy_" + log.exercise, correct=True)
    topics = {"Area": ["Area 0", "AREA_1", "area_2", "area_9"], "Small": ["sums_0", "sums_1"], "Unseen": ["x"]}
    table, said = run(pd.concat([log, easy]), topics | {"Easy": easy.exercise.unique()})
    assert table.index.unique("topic").tolist() == ["Area", "Easy"]
    assert set(table.xs("Easy", level="topic").status) == {"too little evidence"}
    for text in (said, (tmp_path / "report.html").read_text()):
        assert all(name in text for name in ["Small", "Unseen", "area_9", "area_3", "Easy: One class"])


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("exercise,unit\na,b\n", [], "`exercise` and `topic`"),
        ("exercise,topic\narea_0,\n", [], "row 2: 'area_0' has no topic"),
        ("exercise,topic\narea_0,Area\n", [], "No topic could be fitted"),
        ("exercise,topic\narea_0,Area\n", ["--classes", 3], "two classes"),
    ],
)
def test_a_bad_map_gets_a_message(cli, tmp_path, text, options, message):
    draw(0, learners=5)[0].to_csv(tmp_path / "log.csv", index=False)
    (tmp_path / "map.csv").write_text(text)
    done = cli("mastery", "fit", tmp_path / "log.csv", "--topics", tmp_path / "map.csv", "--out", tmp_path, *options)
    assert done.returncode == 2 and message in done.stderr
