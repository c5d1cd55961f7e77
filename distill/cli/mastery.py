"""`distill mastery`: fit the Bayes net of learners' mastery, and use it."""

import argparse
import re
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from distill.cli.console import print_table, say
from distill.errors import UserError
from distill.files import new_folder
from distill.outputs import output_files, output_folder
from distill.wording import listed

if TYPE_CHECKING:
    from distill.mastery.columns import Columns
    from distill.mastery.outcomes import Outcomes


def main(arguments: list[str]) -> None:
    options = _parser().parse_args(arguments)
    options.run(options)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="distill mastery", description="Who has mastered the topic?")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    fit, trace, predict, simulate, payoff = (
        commands.add_parser(run.__name__.strip("_"), help=run.__doc__, description=run.__doc__)
        for run in (_fit, _trace, _predict, _simulate, _payoff)
    )
    fit.set_defaults(run=_fit)
    fit.add_argument("file", type=Path, metavar="FILE|STUDY", help="a row per learner or per answer, or a study")
    fit.add_argument("--topics", type=Path, metavar="MAP", help="columns `exercise` and `topic`: fit every topic")
    fit.add_argument("--classes", type=_range, default=[2], metavar="K", help="2 by default; a range (2-5) uses BIC")
    fit.add_argument("--restarts", type=int, default=10, metavar="N", help="random starts (default: 10)")
    fit.add_argument("--max-iterations", type=_count, default=3000, metavar="N", help="per start (default: 3000)")

    trace.set_defaults(run=_trace)
    trace.add_argument("file", type=Path, metavar="LOG", help="a row per answer")
    trace.add_argument(
        "--forget", action=argparse.BooleanOptionalAction, default=True, help="whether mastery can be lost"
    )
    trace.add_argument("--restarts", type=int, default=5, metavar="N", help="starts for each skill (default: 5)")
    help = "how many cases draw each parameter to a typical value; 0 gives maximum likelihood (default: 5)"
    trace.add_argument("--smoothing", type=float, default=5.0, metavar="N", help=help)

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

    for command in (fit, trace, payoff):
        command.add_argument("--out", type=Path, metavar="DIR", help="by default a new folder under outputs/")
    for command in (fit, payoff):
        help = "keep only whether over this share of an exercise's answers was right, as the post does with 0.85"
        command.add_argument("--threshold", type=float, metavar="SHARE", help=help)
    for command in (predict, simulate):
        command.add_argument("--out", type=Path, required=True, metavar="FILE.csv")
    for command in (fit, trace, simulate, payoff):
        command.add_argument("--seed", type=_count, default=0, metavar="N", help="default: 0")
    for command in (fit, trace, predict, payoff):
        columns = command.add_argument_group("columns", "By name or by number, from 1. Usual names need no option.")
        columns.add_argument("--learner", metavar="COLUMN", help="who the learner is")
        columns.add_argument("--exercise", metavar="COLUMN", help="in a log: the exercise")
        columns.add_argument("--correct", metavar="COLUMN", help="in a log: whether the answer was right")
        help = "the mark for a wrong answer, where the file does not make it plain"
        columns.add_argument("--wrong", choices=["0", "-1", "1", "2", "blank"], help=help)
        command.set_defaults(order=None, answer=None)
        if command in (trace, payoff):
            columns.add_argument("--answer", metavar="COLUMN", help="the answer's id, if it has a row for each skill")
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

    return Columns(**{field.name: getattr(options, field.name) for field in fields(Columns)})


def _fit(options: argparse.Namespace) -> None:
    """learn the net from learners' outcomes"""
    from distill.mastery.read import read_outcomes
    from distill.mastery.report import FIT_FILES

    out = options.out or new_folder()
    if options.topics:
        return _fit_topics(options, out)
    with output_folder("mastery fit", out, FIT_FILES, [options.file]):
        if options.file.is_dir():
            _fit_study(options, out)
        else:
            outcomes = read_outcomes(options.file, _columns(options), options.threshold)
            _fit_table(outcomes, options, out, options.file.name)


def _fit_topics(options: argparse.Namespace, out: Path) -> None:
    from distill.mastery.fit import fit
    from distill.mastery.read import read_outcomes
    from distill.mastery.topics import fit_topics, read_topics
    from distill.mastery.topics_report import TOPICS_FILES, doubts, sharing_note, write_topics

    if list(options.classes) != [2]:
        raise UserError("With --topics every topic has two classes, mastered or not: leave out --classes.")
    with output_folder("mastery fit", out, TOPICS_FILES, [options.file, options.topics]):
        topics = read_topics(options.topics)
        outcomes = read_outcomes(options.file, _columns(options), options.threshold)
        fit_one = partial(fit, restarts=options.restarts, seed=options.seed, max_iterations=options.max_iterations)
        result = fit_topics(outcomes, topics, fit_one, options.seed)
        overview = write_topics(result, out, f"Mastery by topic: {options.file.name}", outcomes.notes)
    say(*outcomes.notes)
    print_table(overview)
    say(sharing_note(result), *(f"Warning: {warning}" for warning in result.warnings + doubts(result)))
    say(f"Each learner: {out / 'topics.csv'}", f"The page to read or print: {out / 'report.html'}")


def _fit_study(options: argparse.Namespace, out: Path) -> None:
    from distill.mastery.outcomes import THRESHOLD
    from distill.mastery.report import FIT_FILES
    from distill.mastery.students import study_outcomes
    from distill.results.study import Study

    if options.only or options.ignore or options.learner or options.exercise or options.correct or options.wrong:
        raise UserError("A study is fitted whole: the options for columns and exercises are for files.")
    tables = study_outcomes(Study(options.file), THRESHOLD if options.threshold is None else options.threshold)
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
    from distill.mastery.report import bic_table, summary, warnings, write_fit
    from distill.mastery.status import tally

    result = fit(outcomes, options.classes, options.restarts, options.seed, options.max_iterations)
    learners = write_fit(result, out, f"Mastery: {name}")
    say(*outcomes.notes)
    if len(options.classes) > 1:
        print_table(bic_table(result))
    say(summary(result), tally(learners.status), *(f"Warning: {warning}" for warning in warnings(result)))
    say(f"Each learner: {out / 'learners.csv'}", f"Report: {out / 'report.html'}")


def _predict(options: argparse.Namespace) -> None:
    """for new learners, the probability of mastery and of doing well on every exercise"""
    from distill.data.tables.write import write_csv
    from distill.mastery.net import Net, model_file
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


def _trace(options: argparse.Namespace) -> None:
    """follow each learner's mastery of each skill from answer to answer"""
    from distill.mastery.read import read_log
    from distill.mastery.tracing import Trace, fit_tracer
    from distill.mastery.tracing_report import TRACE_FILES, write_trace

    out = options.out or new_folder()
    with output_folder("mastery trace", out, TRACE_FILES, [options.file]):
        log = read_log(options.file, _columns(options))
        trace = Trace(log, fit_tracer(log, options.forget, options.restarts, options.seed, options.smoothing))
        lines = write_trace(trace, out, f"Mastery over time: {options.file.name}")
    say(*log.notes, *lines, f"Each learner: {out / 'learners.csv'}", f"Report: {out / 'report.html'}")


def _payoff(options: argparse.Namespace) -> None:
    """measure how much the net and tracing help to predict each next answer"""
    from distill.mastery.payoff import payoff
    from distill.mastery.payoff_report import PAYOFF_FILES, overview, write_payoff
    from distill.mastery.read import read_log

    out = options.out or new_folder()
    with output_folder("mastery payoff", out, PAYOFF_FILES, [options.file]):
        log = read_log(options.file, _columns(options))
        say(*log.notes)
        result = payoff(log, options.threshold, options.classes, options.seed)
        table = write_payoff(result, out, f"The payoff of mastery: {options.file.name}")
    print_table(overview(table), "Predicting the next answer of held-out learners")
    say(f"Report: {out / 'report.html'}")
