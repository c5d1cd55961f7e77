"""`distill study`: add conditions to a study, take one out, or run it all again."""

import argparse
from pathlib import Path


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(prog="distill study", description="Extend, trim or rerun a study.")
    commands = parser.add_subparsers(dest="command", required=True)
    add, remove, rerun = (
        commands.add_parser(name, help=text, description=text, allow_abbrev=False)
        for name, text in [
            ("add", "Train more conditions or seeds with the study's settings. OVERRIDES are as for `distill train`."),
            ("remove", "Take a condition out, and keep what others share with it."),
            ("rerun", "Train every condition again in another folder, and compare the scores."),
        ]
    )
    for command in add, remove, rerun:
        command.add_argument("study", metavar="STUDY", type=Path, help="the study's folder")
    remove.add_argument("condition", metavar="CONDITION", help="its name, or its folder's under conditions/")
    rerun.add_argument("--out", metavar="DIR", type=Path, required=True, help="the new study's folder")
    add.usage = "%(prog)s STUDY OVERRIDES [--allow]"
    add.add_argument("--allow", action="store_true", help="use the configs and code that the study brings")
    rerun.usage = "%(prog)s STUDY --out DIR [OVERRIDES] [--allow [PACKAGE]]"
    rerun.add_argument(
        "--allow",
        action="append",
        nargs="?",
        const="*",
        default=[],
        metavar="PACKAGE",
        help="run the code that the study brings or names: all of it, or that of this package",
    )
    # Otherwise --allow would take an override that follows it for a package.
    overrides = [word for word in arguments[2:] if "=" in word and word[0] != "-" and arguments[0] != "remove"]
    overrides = [word for word in overrides if arguments[arguments.index(word) - 1] != "--out"]
    options, rest = parser.parse_known_args([word for word in arguments if word not in overrides])

    from distill.results.study import Study

    study = Study(options.study)
    if options.command == "add":
        from distill.cli.study_add import add_to

        add_to(study, [*rest, *overrides], options.allow)
    elif options.command == "rerun":
        from distill.cli.study_rerun import rerun_in

        rerun_in(options.out, study, [*rest, *overrides], options.allow)
    else:
        from distill.analysis.report import write_report
        from distill.cli.console import say
        from distill.cli.summary import print_summary
        from distill.outputs import check_study
        from distill.results.removal import remove_condition

        if rest:
            remove.error("give one condition, in quotes if its name has a space")
        check_study(study.folder)
        say(*remove_condition(study, options.condition))
        print_summary(write_report(study))
