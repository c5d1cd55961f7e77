"""The flags with which `distill train` prints a config or a help page, and runs no job.

`hydra.main` has these flags too, but its parser fails on Python 3.14 and later.
"""

import argparse

import hydra

from distill.cli.configs import Sweep, hydra_errors, initialized, run_flags
from distill.cli.overrides import is_override
from distill.errors import UserError

SHOWING_FLAGS = {"--cfg", "-c", "--info", "-i", "--help", "-h", "--hydra-help", "--version"}
INFO = ["all", "config", "defaults", "defaults-tree", "plugins", "searchpath"]


def only_shows(arguments: list[str]) -> bool:
    return any(word.partition("=")[0] in SHOWING_FLAGS for word in arguments)


def show(arguments: list[str]) -> None:
    parser = _parser()
    flags = parser.parse_args([word for word in arguments if not is_override(word)])
    if flags.overrides:
        raise UserError(f"{flags.overrides[0]} is neither a KEY=VALUE nor a flag of this command.")
    sweep = Sweep(arguments, other_flags=True)
    if sweep.swept:
        raise UserError(f"That flag shows one config, so give {sweep.swept[0]} one value.")
    flags.overrides = sweep.overrides
    with initialized(sweep.config_dir) as app, hydra_errors():
        if flags.help:
            app.app_help(flags.config_name, parser, flags)
        elif flags.hydra_help:
            app.hydra_help(flags.config_name, parser, flags)
        elif flags.info:
            app.show_info(flags.info, flags.config_name, flags.overrides)
        else:
            app.show_cfg(flags.config_name, flags.overrides, flags.cfg, flags.package, flags.resolve)


def _parser() -> argparse.ArgumentParser:
    parser = run_flags()
    parser.add_argument("--package", "-p", help="with --cfg, print only this section")
    parser.add_argument("--resolve", action="store_true", help="with --cfg or --help, fill in interpolations")
    parser.add_argument("--info", "-i", nargs="?", const="all", choices=INFO, help=f"print one of: {', '.join(INFO)}")
    parser.add_argument("--help", "-h", action="store_true", help="print the groups and settings")
    parser.add_argument("--hydra-help", action="store_true", help="print this page")
    parser.add_argument("--version", action="version", version=f"Hydra {hydra.__version__}", help="print its version")
    parser.add_argument("overrides", nargs="*", help="any number of KEY=VALUE")
    return parser
