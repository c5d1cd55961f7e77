"""`distill mastery`: fit the Bayes net of learners' mastery, and use it."""

import argparse
import re
from pathlib import Path
from typing import TYPE_CHECKING

from distill.cli.console import print_table
from distill.cli.outputs import say
from distill.errors import UserError
from distill.files import new_folder
from distill.outputs import output_files, output_folder

if TYPE_CHECKING:
    from distill.mastery.columns import Columns
    from distill.mastery.outcomes import Outcomes


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    options.run(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="distill mastery", description="Who has mastered the topic?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit, predict, simulate, payoff = (
        commands.add_parser(run.__name__.strip("_"), help=run.__doc__, description=run.__doc__)
        for run in (_fit, _predict, _simulate, _payoff)
    )
    fit.set_defaults(run=_fit)
    fit.add_argument("file", type=Path, metavar="FILE|STUDY", help="a row per learner or per answer, or a study")
    fit.add_argument("--classes", type=_range, default=[2], metavar="K", help="2 by default; a range (2-5) uses BIC")
    fit.add_argument("--restarts", type=int, default=10, metavar="N", help="random starts (default: 10)")
    fit.add_argument("--max-iterations", type=_count, default=3000, metavar="N", help="per start (default: 3000)")

    predict.set_defaults(run=_predict)
    predict.add_argument("model", type=Path, metavar="MODEL", help="model.json, or the folder that holds it")
    predict.add_argument("file", type=Path, metavar="FILE", help="a row per learner or per answer")

    simulate.set_defaults(run=_simulate)
    simulate.add_argument("model", type=Path, nargs="?", metavar="MODEL", help="model.json; by default the post's net")
    simulate.add_argument("--prior", type=float, metavar="P", help="the probability of mastery, instead of a model")
    simulate.add_argument(
        "--items",
        type=_pair,
        nargs="+",
        action="extend",
        metavar="P0,P1",
        help="with --prior: each exercise's P(well | not mastered) and P(well | mastered)",
    )
    simulate.add_argument("--learners", type=int, default=10_000, metavar="N", help="how many (default: 10000)")
    simulate.add_argument("--missing", type=float, default=0.0, metavar="SHARE", help="of outcomes hidden (default: 0)")

    payoff.set_defaults(run=_payoff)
    payoff.add_argument("file", type=Path, metavar="LOG", help="a row per answer")
    payoff.add_argument("--classes", type=int, default=2, metavar="K", help="of the net (default: 2)")

    for command in (fit, payoff):
        command.add_argument("--out", type=Path, metavar="DIR", help="by default a new folder under outputs/")
        help = "did well: over this share of an exercise's problems right (default: 0.85)"
        command.add_argument("--threshold", type=float, default=0.85, metavar="SHARE", help=help)
    for command in (predict, simulate):
        command.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    for command in (fit, simulate, payoff):
        command.add_argument("--seed", type=_count, default=0, metavar="N", help="default: 0")
    for command in (fit, predict, payoff):
        columns = command.add_argument_group("columns", "By name or by number, from 1. Usual names need no option.")
        columns.add_argument("--learner", metavar="COLUMN", help="who the learner is")
        columns.add_argument("--exercise", metavar="COLUMN", help="in a log: the exercise")
        columns.add_argument("--correct", metavar="COLUMN", help="in a log: whether the answer was right")
        help = "the mark for a wrong answer, where the file does not make it plain"
        columns.add_argument("--wrong", choices=["0", "-1", "1", "2", "blank"], help=help)
        if command is payoff:
            columns.add_argument("--order", metavar="COLUMN", help="when it was given; by default the file's order")
        topic = command.add_argument_group("exercises", "By name; * stands for any text, as in '*fraction*'.")
        several: dict = {"nargs": "+", "action": "extend", "default": [], "metavar": "NAME"}
        topic.add_argument("--only", help="the exercises that make up the topic (default: all)", **several)
        topic.add_argument("--ignore", help="exercises to leave out, or columns that are not exercises", **several)
    return parser


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number from 0")
    return int(text)


def _range(text: str) -> range:
    if not (match := re.fullmatch(r"(\d+)(?:(?:-|–|:|\.\.)(\d+))?", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number nor a range such as 2-5")
    return range(int(match[1]), int(match[2] or match[1]) + 1)


def _pair(text: str) -> list[float]:
    if not (match := re.fullmatch(r"(\d*\.?\d+), *(\d*\.?\d+)", text)):
        raise argparse.ArgumentTypeError(f"{text!r} is not two probabilities such as 0.55,0.95")
    return [float(match[1]), float(match[2])]


def _columns(options: argparse.Namespace) -> "Columns":
    from distill.mastery.columns import Columns

    return Columns(options.learner, options.exercise, options.correct, options.ignore, options.only, options.wrong)


def _fit(options: argparse.Namespace) -> None:
    """learn the net from learners' outcomes"""
    from distill.mastery.read import read_outcomes
    from distill.mastery.report import FIT_FILES

    out = options.out or new_folder()
    with output_folder("mastery fit", out, FIT_FILES, [options.file]):
        if options.file.is_dir():
            _fit_study(options, out)
        else:
            outcomes = read_outcomes(options.file, _columns(options), options.threshold)
            _fit_table(outcomes, options, out, options.file.name)


def _fit_study(options: argparse.Namespace, out: Path) -> None:
    from distill.mastery.report import FIT_FILES
    from distill.mastery.students import study_outcomes
    from distill.results.study import Study

    if options.only or options.ignore or options.learner or options.exercise or options.correct or options.wrong:
        raise UserError("A study is fitted whole: the options for columns and exercises are for files.")
    tables = study_outcomes(Study(options.file), options.threshold)
    if len(tables) == 1:
        return _fit_table(tables[0], options, out, tables[0].learners.dataset[0])
    refused = 0
    for number, table in enumerate(tables, 1):
        name = table.learners.dataset[0]
        folder = out / f"{number}-{re.sub(r'[^A-Za-z0-9_-]+', '_', name)[:60]}"
        try:
            with output_folder("mastery fit", folder, FIT_FILES):
                _fit_table(table, options, folder, name)
        except UserError as error:  # one data set with two classes should not cost the others their fit
            say(f"{name} is left out. {error}")
            refused += 1
    if refused == len(tables):
        raise UserError(f"None of the data sets in {options.file} could be fitted.")


def _fit_table(outcomes: "Outcomes", options: argparse.Namespace, out: Path, name: str) -> None:
    from distill.mastery.fit import fit
    from distill.mastery.report import bic_table, summary, tally, warnings, write_fit

    result = fit(outcomes, options.classes, options.restarts, options.seed, options.max_iterations)
    learners = write_fit(result, out, f"Mastery: {name}")
    say(*outcomes.notes)
    if len(options.classes) > 1:
        print_table(bic_table(result))
    say(summary(result), tally(learners), *(f"Warning: {warning}" for warning in warnings(result)))
    say(f"Each learner: {out / 'learners.csv'}", f"Report: {out / 'report.html'}")


def _predict(options: argparse.Namespace) -> None:
    """for new learners, the probability of mastery and of doing well on every exercise"""
    from distill.data.tables.write import write_csv
    from distill.mastery.net import Net, listed, model_file
    from distill.mastery.read import read_outcomes

    with output_files("mastery predict", options.out, inputs=[options.file, model_file(options.model)]):
        net = Net.load(options.model)
        outcomes = read_outcomes(options.file, _columns(options), net.threshold, net.coding)
        write_csv(options.out, net.predict_chunks(outcomes))
    say(*outcomes.notes)
    if unknown := net.unknown(outcomes):
        say(f"Warning: the model does not have {listed(unknown)}, so those answers are not used.")
    say(f"Wrote {len(outcomes.learners):,} learners to {options.out}")


def _simulate(options: argparse.Namespace) -> None:
    """draw learners from given or fitted parameters"""
    from distill.data.tables.write import write_csv
    from distill.mastery.claims import post_net
    from distill.mastery.net import Net, model_file

    given = options.prior is not None, options.items is not None
    if any(given) and (options.model or not all(given)):
        raise UserError("Give either a model, or both --prior and --items.")
    if options.model:
        net = Net.load(options.model)
    else:
        net = Net.from_pairs(options.prior, options.items) if all(given) else post_net()
    with output_files("mastery simulate", options.out, inputs=[options.model and model_file(options.model)]):
        write_csv(options.out, net.simulate(options.learners, options.missing, options.seed).frames())
    say(f"Wrote {options.learners:,} simulated learners and {len(net.exercises):,} exercises to {options.out}")


def _payoff(options: argparse.Namespace) -> None:
    """measure how much mastery helps to predict each next answer"""
    from distill.mastery.payoff import payoff
    from distill.mastery.read import read_log
    from distill.mastery.report import PAYOFF_FILES, payoff_table, write_payoff

    out = options.out or new_folder()
    with output_folder("mastery payoff", out, PAYOFF_FILES, [options.file]):
        log = read_log(options.file, _columns(options), options.order)
        result = payoff(log, options.threshold, options.classes, options.seed)
        table = write_payoff(result, out, f"The payoff of mastery: {options.file.name}")
    say(*log.notes)
    for baseline, rows in table.groupby("baseline", sort=False):
        shown = payoff_table(rows).drop(columns=["Answers", "Log loss with mastery", "AUC with mastery"])
        narrow = {"Earlier problems": "Earlier", "Log loss": "Loss"}  # to fit 80 columns
        print_table(shown.rename(columns=narrow), f"Mastery added to the {baseline}")
    say(f"Report: {out / 'report.html'}")
