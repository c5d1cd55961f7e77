"""`distill fit`: from a table to a small model. It turns its options into overrides, and runs those as a study."""

import argparse
import re
from pathlib import Path

from distill.errors import UserError

# These overrides have options of their own, which the finding of columns needs.
OPTIONS = {
    "out": "--out",
    "dataset.train": "FILE",
    "dataset.test": "--test",
    "dataset.unlabeled": "--unlabeled",
    "dataset.text_column": "--text",
    "dataset.label_column": "--label",
    "dataset.task": "--task",
    "teacher.column": "--teacher-column",
}
NONE = "none"
FROM_ENCODER = ["strategy=passive", "teacher=encoder", "student=ngrams"]
OFFLINE = ["strategy=passive", "teacher=tfidf", "student=ngrams"]
FOR_TABLES = ["strategy=direct"]


def main(arguments: list[str]) -> None:
    options = parse(arguments)

    from distill.cli.fit_study import fit

    fit(options.out, overrides_for(options), [options.file, options.test, options.unlabeled])


def parse(arguments: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="distill fit", description="Train a small classifier on a table, and say how good it is."
    )
    add = parser.add_argument
    add("file", type=Path, metavar="FILE", help="a table; rows with a blank label are learnt from too")
    add("overrides", nargs="*", metavar="OVERRIDES", help="as for distill train, such as student=bag")
    add("--out", type=Path, required=True, metavar="DIR", help="gets model/, metrics.json and the study")
    add("--text", nargs="+", metavar="COLUMN", help="the texts, or two columns for pairs; found if unambiguous")
    add("--label", metavar="COLUMN", help="the labels; found if unambiguous")
    add("--test", type=Path, metavar="FILE", help="rows to score on; without it, a fifth of the labels is held out")
    add("--unlabeled", type=Path, metavar="FILE", help="more rows without labels")
    add("--teacher", metavar="NAME", help="a sentence encoder on the Hugging Face Hub or in a folder, or none")
    add("--teacher-column", metavar="COLUMN", help="another model's answers: class names, or JSON probabilities")
    add("--task", choices=["classification", "multilabel", "regression"])
    options = parser.parse_intermixed_args(arguments)
    while options.text and len(options.text) > 1 and re.match(r"[+~]*[\w./]+=", options.text[-1]):
        options.overrides.insert(0, options.text.pop())
    return options


def overrides_for(options: argparse.Namespace) -> list[str]:
    from distill.cli.configs import compose
    from distill.cli.console import say
    from distill.cli.overrides import is_override, key_of, quoted, value_of
    from distill.data.tables.find_columns import find_columns

    for override in options.overrides:
        if not is_override(override):
            raise UserError(
                f"{override} is no override, such as student=bag. A second file needs --test or --unlabeled."
            )
        if option := OPTIONS.get(key_of(override)):
            raise UserError(f"Instead of {key_of(override)}=, fit takes {option}.")
    dataset = "".join(value_of(options.overrides, "dataset"))
    if dataset not in ("", "text_files", "table"):
        raise UserError(f"fit learns from FILE. For dataset={dataset}, use distill train.")
    if dataset == "table" and options.text:
        raise UserError("--text and dataset=table exclude each other.")
    if options.teacher and value_of(options.overrides, "teacher"):
        raise UserError("--teacher and teacher= exclude each other.")

    texts = [] if dataset == "table" else options.text
    columns = find_columns(options.file, texts, options.label, options.teacher_column, options.task)
    if not columns.texts and (dataset == "text_files" or options.teacher not in (None, NONE)):
        raise UserError(f"No column of {options.file} looks like texts. Name one with --text COLUMN.")
    say(columns.describe(options.file))

    settings = {
        "out": options.out,
        "dataset.train": options.file,
        "dataset.test": options.test,
        "dataset.unlabeled": options.unlabeled,
        "dataset.label_column": columns.label and columns.label.name,
        "dataset.task": options.task,
        "teacher.column": options.teacher_column,
    }
    if not columns.texts:
        recipe = ["dataset=table", *FOR_TABLES]
    else:
        recipe = ["dataset=text_files", *(OFFLINE if options.teacher == NONE else FROM_ENCODER)]
        names = [quoted("", name).removeprefix("=") for name in columns.texts]
        recipe.append(f"dataset.text_column={names[0] if len(names) == 1 else '[' + ','.join(names) + ']'}")
    if options.teacher_column:
        recipe += ["strategy=passive", "teacher=column"]
    own_student = value_of(options.overrides, "student")
    if options.teacher not in (None, NONE):
        settings["student.encoder" if options.teacher_column else "teacher.name"] = options.teacher
    elif (
        options.teacher is None
        and options.teacher_column
        and columns.texts
        and own_student in ([], ["bag"], ["ngrams"])
    ):
        settings["student.encoder"] = compose(["teacher=encoder"]).teacher.name
    given = [quoted(key, value) for key, value in settings.items() if value is not None]
    return list({key_of(word): word for word in [*recipe, "seeds=1", *given, *options.overrides]}.values())
