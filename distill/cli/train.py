"""`distill train`: a Hydra application that ends with the comparison."""

import sys

import hydra
from hydra.core.utils import env_override

from distill.cli.configs import CONF, Sweep, hydra_errors
from distill.cli.launch import run_study
from distill.cli.overrides import is_override
from distill.cli.study_add import note_new_sections
from distill.errors import UserError

# With one of these, Hydra prints something and runs no job.
SHOWING_FLAGS = {"--cfg", "-c", "--info", "-i", "--help", "-h", "--hydra-help", "--version"}


def main(arguments: list[str]) -> None:
    flags = [word for word in arguments if not is_override(word)]
    if not SHOWING_FLAGS & {flag.partition("=")[0] for flag in flags}:
        run_study(arguments, before=note_new_sections)
        return
    sweep = Sweep(arguments, other_flags=True)
    if sweep.swept:
        raise UserError(f"That flag shows one config, so give {sweep.swept[0]} one value.")
    # `hydra.main` reads only sys.argv, and without the variable it prints errors itself and exits with 1.
    command, sys.argv = sys.argv, ["distill train", *sweep.overrides, *flags]
    try:
        with hydra_errors(), env_override({"HYDRA_FULL_ERROR": "1"}):
            hydra.main(CONF, "config", version_base="1.3")(lambda config: None)()
    finally:
        sys.argv = command
