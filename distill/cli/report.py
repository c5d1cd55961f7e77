"""`distill report`: write a study's report again, perhaps with other options."""

import argparse


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="distill report",
        description="Write a study's verdicts, tables and plots. The study may be running or partly failed.",
    )
    parser.add_argument("study", metavar="STUDY", help="the study's folder")
    parser.add_argument(
        "--metric", metavar="NAME", help="judge by this metric, or by your own function, as in my_module.my_metric"
    )
    parser.add_argument(
        "--margin", metavar="POINTS", type=float, default=0.5, help="a smaller difference is equivalent (default: 0.5)"
    )
    parser.add_argument("--x", metavar="KEY", help="the swept setting for the x axis, such as loss.temperature")
    parser.add_argument(
        "--baseline",
        metavar="CONDITION",
        nargs="+",
        action="extend",
        help="compare every condition with these in place of the controls, or with +CONDITION as well as them",
    )
    options = parser.parse_args(arguments)

    from distill.results.study import Study

    study = Study(options.study)

    from distill.analysis.report import write_report
    from distill.cli.summary import print_summary

    print_summary(write_report(study, options.baseline, metric=options.metric, margin=options.margin, x=options.x))
