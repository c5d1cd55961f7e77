"""TensorBoard events: a run per condition and role, holding means over seeds under the same tags."""

import io
import math
import time
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as custom_scalar
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from distill.files import atomic
from distill.results.curves import mean_curve
from distill.results.records import Condition
from distill.results.runs import RunSet, read_run_sets, stored_metric
from distill.results.study import Study

FOLDER = "tensorboard"
IGNORED = "-"  # a setting that a condition does not have
COSTS = ["steps", "train_seconds", "parameters", "labels"]


def write_events(study: Study, condition: Condition) -> None:
    """Rewrite one condition's runs from the seeds that have ended."""
    with study.lock():
        write_runs(read_run_sets(study, condition), study.conditions())


def write_runs(run_sets: Iterable[RunSet], conditions: list[Condition]) -> None:
    """Write run_sets that were read already. The caller holds the study's lock."""
    settings = _complete_settings(conditions)
    columns = _columns(list(settings.values()), {one.calls(one.metric): None for one in conditions})
    for runs in run_sets:
        if runs.results:
            values = {**settings[runs.condition.folder], "role": runs.role}
            curves, drawn = _curves(runs)
            header = [columns, *_session(runs, values), _layout(drawn), *_final(runs)]
            _replace_run(runs, [(0, header), *sorted(curves.items())])


def _curves(runs: RunSet) -> tuple[dict[int, list[Summary.Value]], list[str]]:
    """The values at each step, and which metrics there are."""
    steps, drawn = defaultdict(list), []
    main = runs.condition.metric
    for key in f"validation_{main}", "validation_loss", f"test_{main}", "test_loss", "train_loss":
        metric = runs.condition.calls(key)
        # A lesson starts at the step where the one before it ends; the later point stands.
        points = {
            int(segment.start + x): (mean, 0.0 if math.isnan(margin) else margin)
            for segment in mean_curve(runs, key)
            for x, mean, margin in zip(segment.x.tolist(), segment.mean.tolist(), segment.margin.tolist(), strict=True)
        }
        drawn += [metric] if points else []
        for step, (mean, margin) in points.items():
            for tag, value in zip(_tags(metric), (mean, mean - margin, mean + margin), strict=True):
                steps[step].append(Summary.Value(tag=tag, simple_value=value))
    return steps, drawn


def _tags(metric: str) -> tuple[str, str, str]:
    return f"curves/{metric}", f"interval/{metric}_low", f"interval/{metric}_high"


def _final(runs: RunSet) -> list[Summary.Value]:
    main = stored_metric(runs.condition.metric, runs.condition)
    name = runs.condition.calls(main.name)
    values = {
        **dict(zip([f"test_{name}", f"test_{name}_margin"], runs.score(main), strict=True)),
        f"validation_{name}": runs.score("validation_score")[0],
        "test_loss": runs.score("test_loss")[0],
        **{name: runs.cost(name) for name in COSTS},
        "seeds": len(runs.by_seed),
        "failed_seeds": len(runs.errors),
    }
    return [Summary.Value(tag=f"final/{name}", simple_value=x) for name, x in values.items() if not math.isnan(x)]


def _layout(metrics: list[str]) -> Summary.Value:
    """Charts with bands, for the Custom Scalars tab. TensorBoard merges the runs' layouts."""
    category = layout_pb2.Category(title="Mean over seeds, with its 95 % interval")
    for metric in metrics:
        mean, low, high = _tags(metric)
        category.chart.add(title=metric.replace("_", " ")).margin.series.add(value=mean, lower=low, upper=high)
    value = Summary.Value(tag=custom_scalar.CONFIG_SUMMARY_TAG, metadata=custom_scalar.create_summary_metadata())
    value.tensor.dtype = DT_STRING
    value.tensor.string_val.append(layout_pb2.Layout(category=[category]).SerializeToString())
    return value


def _complete_settings(conditions: list[Condition]) -> dict[str, dict[str, Any]]:
    """Each condition's settings, by folder. The table hides a row that lacks a key or has another type in it."""
    rows = {
        one.folder: {**one.settings, "condition": one.name, "experiment": one.experiment, "dataset": one.dataset}
        for one in conditions
    }
    for key in {key for row in rows.values() for key in row}:
        if not all(type(row.get(key)) in (int, float) and math.isfinite(row[key]) for row in rows.values()):
            for row in rows.values():
                row[key] = str(row.get(key, IGNORED))
    return rows


def _columns(rows: list[dict[str, Any]], metrics: Iterable[str]) -> Summary.Value:
    experiment = api_pb2.Experiment()
    experiment.hparam_infos.add(name="role", type=api_pb2.DATA_TYPE_STRING, differs=True)
    for key, value in sorted(rows[0].items()):
        kind = api_pb2.DATA_TYPE_STRING if isinstance(value, str) else api_pb2.DATA_TYPE_FLOAT64
        # The table opens with the first few columns that differ.
        experiment.hparam_infos.add(name=key, type=kind, differs=len({row[key] for row in rows} - {IGNORED}) > 1)
    scores = [name for one in metrics for name in (f"test_{one}", f"test_{one}_margin", f"validation_{one}")]
    for name in [*scores, "seeds", "failed_seeds", "test_loss", *COSTS]:
        experiment.metric_infos.add(name=api_pb2.MetricName(tag=f"final/{name}"), display_name=name)
    return _hparams(hparams.EXPERIMENT_TAG, experiment=experiment)


def _session(runs: RunSet, settings: dict[str, Any]) -> list[Summary.Value]:
    start = plugin_data_pb2.SessionStartInfo(group_name=f"{runs.condition.folder}/{runs.role}")
    for key, value in settings.items():
        setattr(start.hparams[key], "string_value" if isinstance(value, str) else "number_value", value)
    status = (
        api_pb2.STATUS_FAILURE if runs.errors else api_pb2.STATUS_RUNNING if runs.missing else api_pb2.STATUS_SUCCESS
    )
    return [
        _hparams(hparams.SESSION_START_INFO_TAG, session_start_info=start),
        _hparams(hparams.SESSION_END_INFO_TAG, session_end_info=plugin_data_pb2.SessionEndInfo(status=status)),
    ]


def _hparams(tag: str, **content: Any) -> Summary.Value:
    metadata = hparams.create_summary_metadata(plugin_data_pb2.HParamsPluginData(**content))
    return Summary.Value(tag=tag, metadata=metadata, tensor=hparams.NULL_TENSOR)


def _replace_run(runs: RunSet, steps: list[tuple[int, list[Summary.Value]]]) -> None:
    content, now = io.BytesIO(), time.time()
    records = RecordWriter(content)
    records.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for step, values in steps:
        records.write(Event(wall_time=now, step=step, summary=Summary(value=values)).SerializeToString())
    folder = runs.study.folder / FOLDER / runs.condition.folder / runs.role
    earlier = list(folder.glob("events.out.tfevents.*"))
    # A TensorBoard that is running reads no file twice, so each version takes a new name once it is whole.
    with atomic(folder / "next") as scratch:
        scratch.write_bytes(content.getvalue())
    (folder / "next").rename(folder / f"events.out.tfevents.{time.time_ns()}")
    for path in earlier:
        path.unlink()
