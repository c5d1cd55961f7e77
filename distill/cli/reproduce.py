"""`distill reproduce`: a published study's presets in one folder, with a verdict for each of its claims."""

import argparse

STUDIES = {
    "digits": [
        "teacher_size",
        "big_ideas",
        "novice_teacher",
        "hard_teacher",
        "low_ability",
        "hard_student",
        "expert_teacher",
        "easy_teacher",
        "easy_student",
    ],
    "text": ["textcnn", "lstm"],
}


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="distill reproduce",
        description="Run a published study. Rerun with the same out= to continue it.",
        epilog="For a part of one: `digits experiment=big_ideas seeds=3`, `text dataset=ag_news student=textcnn`.",
    )
    parser.add_argument("study", choices=[*STUDIES, "mastery"])
    parser.add_argument("overrides", nargs=argparse.REMAINDER, help="as for `distill train`")
    options = parser.parse_args(arguments)
    if {"-h", "--help"} & set(options.overrides):
        parser.parse_args(["--help"])
    if options.study == "mastery":
        from distill.cli import reproduce_mastery

        reproduce_mastery.main(options.overrides)
    else:
        _train(options.study, options.overrides)


def _train(study: str, overrides: list[str]) -> None:
    from distill.cli.forecast import announce_duration
    from distill.cli.launch import run_study
    from distill.cli.overrides import key_of, value_of
    from distill.errors import UserError

    experiments = STUDIES[study]
    # The text study's experiments are its two families of models, so naming a student selects one.
    for key in ["experiment", "student"] if study == "text" else ["experiment"]:
        chosen = value_of(overrides, key)
        if unknown := set(chosen) - set(experiments):
            raise UserError(f"{key}={unknown.pop()} is no part of this study, which has {', '.join(experiments)}.")
        experiments = [name for name in experiments if name in chosen or not chosen]
        overrides = [override for override in overrides if key_of(override) != key]
    run_study(
        *([f"experiment={name}", *overrides] for name in experiments),
        paper=study,
        before=announce_duration if study == "text" else None,
    )
