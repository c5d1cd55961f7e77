"""Time distill beside stock PyTorch and other tools. Run it on an idle machine."""

import argparse
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import pandas as pd

from distill.cli.console import console, print_table
from distill.errors import UserError
from scripts.benchmarks.bench import Bench, Skipped

# name: module and function
BENCHMARKS = {
    "students": "text.students",
    "teachers": "text.teachers",
    "lessons": "lessons.run",
    "views": "lessons.with_views",
    "images": "images.run",
    "torchdistill": "lessons.against_torchdistill",
    "vocabulary": "scaling.vocabulary",
    "memory": "scaling.memory",
    "predict": "commands.predict",
    "fit": "fit.run",
    "embed": "fit.embed",
    "digits": "digits.students",
    "own_module": "digits.own_module",
    "main_job": "commands.main_job",
    "reproduce": "commands.reproduce",
    "help": "commands.help_time",
    "mastery": "mastery.run",
    "trace": "mastery.trace",
    "more_data": "text.more_data",
    "cuda": "cuda.run",
}
TOOLS = ["setfit", "model2vec", "fasttext"]
DEFAULTS = {"cpu": [name for name in BENCHMARKS if name not in ("more_data", "cuda")], "cuda": ["cuda"]}


def parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    parser.add_argument("--device", choices=DEFAULTS, default="cpu")
    parser.add_argument(
        "--only", nargs="+", choices=BENCHMARKS, metavar="NAME", help=f"any of: {', '.join(BENCHMARKS)}"
    )
    parser.add_argument("--quick", action="store_true", help="a few steps of each, to check that all of it runs")
    parser.add_argument("--data-dir", type=Path, help="as for distill train")
    parser.add_argument(
        "--yardstick",
        type=Path,
        help="a script that runs the digits study one network at a time, as: SCRIPT digits.npz --seeds N",
    )
    parser.add_argument(
        "--other-tools",
        type=lambda path: Path(path).absolute(),
        metavar="PYTHON",
        help="of an environment with: pip install setfit 'model2vec[train,distill]' fasttext",
    )
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=TOOLS, help="those to compare `fit` with")
    parser.add_argument("--setfit-iterations", type=int, default=5, help="SetFit's time grows in step with these")
    arguments = parser.parse_args()
    if arguments.device == "cuda" and arguments.only not in (None, ["cuda"]):
        parser.error("--device cuda has one benchmark, so leave out --only.")
    return arguments


def shown(row: dict) -> dict[str, str]:
    ratio, goal = row["baseline"] / row["ours"], row["goal"]
    ours, baseline = (f"{row[side]:.{0 if row[side] >= 100 else 2}f} {row['unit']}" for side in ("ours", "baseline"))
    return {
        "work": row["work"],
        "ours": ours,
        "baseline": baseline,
        "against": row["baseline_name"],
        "ratio": f"{ratio:.2f}×",
        "goal": "" if goal is None else f"{goal:.3g}×",
        "met": "" if goal is None else "yes" if ratio >= goal else "NO",
    }


def measure(name: str, bench: Bench) -> list[dict]:
    module, function = BENCHMARKS[name].split(".")
    run = getattr(import_module(f"scripts.benchmarks.{module}"), function)
    try:
        return run(bench)
    except ModuleNotFoundError as error:
        if error.name not in ("stepmix", "torchdistill"):
            raise
        raise Skipped(f"{error.name} is not installed; it is in distill's `benchmark` extra.") from error


def main() -> int:
    arguments = parse()
    import torch

    from distill.runner.environment import environment

    rows, notes, failed = [], [], False
    with tempfile.TemporaryDirectory() as scratch:
        others = arguments.other_tools, arguments.tools, arguments.setfit_iterations
        bench = Bench(Path(scratch), arguments.quick, arguments.data_dir, arguments.yardstick, *others)
        for name in arguments.only or DEFAULTS[arguments.device]:
            print(f"Measuring {name}", file=sys.stderr, flush=True)
            try:
                rows += measure(name, bench)
            except Skipped as reason:
                notes.append(f"Skipped {name}: {reason}")
            except (UserError, RuntimeError, subprocess.CalledProcessError) as error:
                notes.append(f"FAILED {name}: {error}")
                failed = True
    if rows:
        hardware = environment(torch.device(arguments.device), 1)["device"]
        title = f"{hardware}, torch {torch.__version__}, {torch.get_num_threads()} threads; ratio = baseline / ours"
        print_table(pd.DataFrame(map(shown, rows)), title)
    if arguments.quick:
        notes.append("With --quick the runs are too short for these figures to mean much.")
    for note in notes:
        console.print(note)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
