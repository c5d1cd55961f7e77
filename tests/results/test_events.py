import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.custom_scalar.layout_pb2 import Layout
from tensorboard.plugins.hparams import metadata
from tensorboard.plugins.hparams.api_pb2 import DATA_TYPE_FLOAT64

from distill.results.events import write_events
from distill.results.study import Study
from tests.analysis.synthetic import FAILED, add


@pytest.fixture
def study(tmp_path):
    return Study.create(tmp_path)


def read(study, condition, role="student"):
    write_events(study, condition)
    return EventAccumulator(str(study.folder / "tensorboard" / condition.folder / role)).Reload()


def test_runs_share_their_tags_and_hold_the_mean_with_its_band(study):
    def curve(seed, score):
        return [{"lesson": 0, "step": step, "validation_accuracy": score * step / 10} for step in (0, 10)]

    direct = read(study, add(study, "direct", [0.6, 0.8], curve=curve))
    teacher = read(study, add(study, "passive", [0.5, 0.6], teachers=[0.9, 0.8], curve=curve), "teacher")
    assert direct.Tags()["scalars"] == teacher.Tags()["scalars"]
    assert teacher.Scalars("final/test_accuracy")[0].value == pytest.approx(0.85)
    layout = Layout.FromString(direct.Tensors("custom_scalars__config__")[0].tensor_proto.string_val[0])
    band = layout.category[0].chart[0].margin.series[0]
    ends = [direct.Scalars(tag)[-1] for tag in (band.lower, band.value, band.upper)]
    assert [end.step for end in ends] == [10] * 3
    assert [end.value for end in ends] == pytest.approx([0.7 - 1.2706, 0.7, 0.7 + 1.2706], abs=1e-4)


def test_the_table_has_a_row_per_condition_and_a_column_per_differing_setting(study):
    def content(events, tag):
        return events.PluginTagToContent("hparams")[tag]

    direct = add(study, "direct", [0.6], settings={"lr": 0.1, "same": 1})
    read(study, direct)
    add(study, "active", [0.6], settings={"lr": 0.1, "same": 1, "weight": 10})
    passive = add(study, "passive weight=2", [0.6], teachers=[0.9], settings={"lr": 1, "same": 1, "weight": 2})
    rows = [content(read(study, one), metadata.SESSION_START_INFO_TAG) for one in (direct, passive)]
    ignoring, using = (metadata.parse_session_start_info_plugin_data(row).hparams for row in rows)
    assert ("weight" in ignoring, using["weight"].number_value) == (False, 2)
    assert "_hparams_/session_start_info" not in read(study, passive, "teacher").Tags()["tensors"]
    [columns] = study.folder.glob("tensorboard/~columns-*")
    experiment = metadata.parse_experiment_plugin_data(
        content(EventAccumulator(str(columns)).Reload(), metadata.EXPERIMENT_TAG)
    )
    assert [(one.name, one.type == DATA_TYPE_FLOAT64) for one in experiment.hparam_infos] == [
        ("condition", False),
        ("weight", True),
        ("lr", True),
    ]


def test_a_rewrite_replaces_the_run_and_a_failure_removes_its_means(study):
    assert "curves/validation_accuracy" in read(study, add(study, "direct", [0.6])).Tags()["scalars"]
    events = read(study, add(study, "direct", [0.6, FAILED]))
    assert [event.value for event in events.Scalars("final/failed_seeds")] == [1]
    assert not [tag for tag in events.Tags()["scalars"] if "accuracy" in tag]
