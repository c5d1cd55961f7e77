"""TensorBoard events: a run per condition and role, holding means over seeds under the same tags."""

import io
import math
import time
import zlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import quote

from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.compat.proto.types_pb2 import DT_STRING
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.custom_scalar import metadata as custom_scalar
from tensorboard.plugins.hparams import api_pb2, plugin_data_pb2
from tensorboard.plugins.hparams import metadata as hparams
from tensorboard.summary.writer.record_writer import RecordWriter

from distill.files import remove, write_bytes
from distill.results.curves import mean_curve
from distill.results.records import Condition
from distill.results.runs import RunSet, read_run_sets, stored_metric
from distill.results.settings import differing_keys, is_number, setting, swept_keys
from distill.results.study import Study

FOLDER = "tensorboard"
# TensorBoard has seven colours, so these views show fewer runs, or colour them by the first word of their names.
ADDRESS = "http://localhost:6006/"
FIRST_WORD = quote(r"regex:-(\w+?)(?:_[a-z]+[.=][^-]*)?/")
LINKS = {
    "the students": f"{ADDRESS}?smoothing=0&runFilter=/student#timeseries",
    "a colour for each strategy": f"{ADDRESS}?smoothing=0&runFilter=/student&runColorGroup={FIRST_WORD}#timeseries",
    "the table of settings": f"{ADDRESS}#hparams",
}
PLACES = {"condition": "name", "experiment": "experiment", "dataset": "dataset"}
COSTS = ["steps", "train_seconds", "parameters", "labels"]


def write_events(study: Study, condition: Condition) -> None:
    """Rewrite one condition's runs from the seeds that have ended."""
    with study.lock():
        write_runs(study, [read_run_sets(study, condition)], study.conditions())


def write_runs(study: Study, by_condition: Iterable[list[RunSet]], conditions: list[Condition]) -> None:
    """Write each condition's run sets. The caller holds the study's lock."""
    columns = _columns(conditions)
    # A TensorBoard that is running keeps a run's first columns, so other columns come in a run of another name.
    header, root = _experiment(columns, conditions), study.folder / FOLDER
    current = root / f"~columns-{zlib.crc32(header.SerializeToString()):08x}"
    for earlier in root.glob("~columns-*"):
        remove(earlier)
    _replace_run(current, [(0, [header])])
    for run_sets in by_condition:
        for runs in run_sets:
            if runs.results:
                curves, drawn = _curves(runs)
                # Only the run set that a condition is judged by is a row of the table, so its teacher is not.
                row = _session(runs, columns) if runs is run_sets[0] else []
                steps = [(0, [*row, _layout(drawn), *_final(runs)]), *sorted(curves.items())]
                _replace_run(root / runs.condition.folder / runs.role, steps)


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


def _columns(conditions: list[Condition]) -> dict[str, bool]:
    """The settings that differ, the swept ones first, and whether each is a number."""
    keys = dict.fromkeys([*swept_keys(conditions), *differing_keys(conditions)])
    values = {key: [one.settings[key] for one in conditions if one.settings.get(key) is not None] for key in keys}
    places = [key for key in ("experiment", "dataset") if len({getattr(one, key) for one in conditions}) > 1]
    numeric = {key: all(map(is_number, own)) for key, own in values.items() if key not in PLACES}
    return dict.fromkeys(["condition", *places], False) | numeric


def _experiment(columns: dict[str, bool], conditions: list[Condition]) -> Summary.Value:
    """TensorBoard's table opens with the first five settings and the first five scores."""
    experiment = api_pb2.Experiment()
    for key, numeric in columns.items():
        experiment.hparam_infos.add(name=key, type=api_pb2.DATA_TYPE_FLOAT64 if numeric else api_pb2.DATA_TYPE_STRING)
    metrics = dict.fromkeys(one.calls(one.metric) for one in conditions)
    scores = [name for one in metrics for name in (f"test_{one}", f"test_{one}_margin")]
    for name in [*scores, "seeds", *COSTS, *(f"validation_{one}" for one in metrics), "test_loss", "failed_seeds"]:
        experiment.metric_infos.add(name=api_pb2.MetricName(tag=f"final/{name}"), display_name=name)
    return _hparams(hparams.EXPERIMENT_TAG, experiment=experiment)


def _session(runs: RunSet, columns: dict[str, bool]) -> list[Summary.Value]:
    """A setting that the condition ignores is left out, so that a column of numbers sorts as numbers."""
    condition = runs.condition
    start = plugin_data_pb2.SessionStartInfo(group_name=condition.folder)
    for key, value in condition.settings.items():
        if columns.get(key, is_number(value)) and value is not None:
            start.hparams[key].number_value = value
        elif value is not None:
            start.hparams[key].string_value = setting(condition, key)
    for key, name in PLACES.items():
        start.hparams[key].string_value = getattr(condition, name)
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


def _replace_run(folder: Path, steps: list[tuple[int, list[Summary.Value]]]) -> None:
    content, now = io.BytesIO(), time.time()
    records = RecordWriter(content)
    records.write(Event(wall_time=now, file_version="brain.Event:2").SerializeToString())
    for step, values in steps:
        records.write(Event(wall_time=now, step=step, summary=Summary(value=values)).SerializeToString())
    earlier = list(folder.glob("events.out.tfevents.*"))
    # A TensorBoard that is running reads no file twice, so each version takes a new name once it is whole.
    write_bytes(folder / "next", content.getvalue())
    (folder / "next").rename(folder / f"events.out.tfevents.{time.time_ns()}")
    for path in earlier:
        path.unlink()
