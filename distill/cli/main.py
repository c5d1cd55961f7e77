"""The `distill` command: finds the subcommand and turns a user's mistake into one message."""

import argparse
import gc
import shlex
import sys
from importlib import import_module

from distill import __version__
from distill.errors import Stopped, UserError

# Each is a module of this package with `main(arguments)`, imported only when it runs.
COMMANDS = {
    "fit": "turn a table of labelled rows into a small model",
    "train": "train one condition, or compare several with -m (a Hydra application)",
    "reproduce": "run a published study: digits, text or mastery",
    "study": "add conditions to a study, remove one, or rerun it in another folder",
    "report": "write a study's verdicts, tables and plots",
    "predict": "label a file with a saved model",
    "evaluate": "score a saved model on a labelled file",
    "export": "convert a saved model to ONNX",
    "mastery": "fit and use the Bayes net of learners' mastery",
    "ancova": "analyse a human experiment, adjusting for covariates",
    "data": "list or download the built-in data sets",
}


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(
        prog="distill",
        description="Does this way of teaching a small model really help?",
        epilog="commands:\n" + "\n".join(f"  {name:<11}{text}" for name, text in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.suggest_on_error = True
    parser.add_argument("--version", action="version", version=f"distill {__version__}")
    parser.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="see `distill COMMAND --help`")
    command = parser.parse_args(arguments[:1] or ["--help"]).command
    # By default, collections walk the libraries' modules for a quarter of a short run.
    gc.set_threshold(100_000)
    if "" not in sys.path:  # A config may name code in the working directory.
        sys.path.append("")
    try:
        import_module(f"distill.cli.{command}").main(arguments[1:])
    except UserError as error:
        fail(str(error))
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}" if error.filename and error.strerror else str(error))
    except Stopped as stop:
        if stop.out:
            named = command not in ("train", "reproduce") or any(
                word.lstrip("+").startswith("out=") for word in arguments
            )
            again = shlex.join(["distill", *arguments, *([] if named else [f"out={stop.out}"])])
            print(f"\nStopped. To continue:\n  {again}", file=sys.stderr)
        sys.exit(128 + stop.number)
    except KeyboardInterrupt:
        sys.exit(130)


def fail(message: str) -> None:
    print(f"distill: {message}", file=sys.stderr)
    sys.exit(2)
