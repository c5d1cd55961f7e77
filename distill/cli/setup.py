"""From a resolved config to the typed parts that training takes."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from omegaconf import DictConfig, OmegaConf

from distill.data.dataset import Dataset
from distill.data.splits import Splitting
from distill.errors import UserError
from distill.files import default_data_dir
from distill.plan.lessons import Examples, Learner, Lesson, Loss, Term
from distill.plan.optimizer import Optimizer
from distill.plan.settings import Runtime, StrategyOptions, Trainer, seed_list
from distill.plan.setup import Setup, Strategy
from distill.recipe import Recipe, checked_options, divide, with_recipe

Section = Mapping[str, Any]


def check_settings(composed: DictConfig) -> tuple[dict[str, Any], list[int], Runtime, Strategy, Setup]:
    """All that can be built without the data or a device."""
    config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    _data_recipe(config)
    seeds = seed_list(config["launch"]["seeds"] if config["seeds"] == "auto" else config["seeds"])
    return config, seeds, Runtime(**config["runtime"]), make_strategy(config), make_setup(config)


def make_strategy(config: Section) -> Strategy:
    section = config["strategy"]
    return Recipe.from_config({"_target_": section["_target_"], **section["arguments"]}, "strategy.arguments").build


def make_setup(config: Section) -> Setup:
    label_loss = with_recipe(Loss, config["label_loss"], "label_loss")
    losses = [with_recipe(Loss, config["loss"], "loss")]
    losses += [with_recipe(Loss, loss, f"also.{name}") for name, loss in config["also"].items()]
    optimizer, trainer = with_recipe(Optimizer, config["optimizer"], "optimizer"), Trainer(**config["trainer"])

    view = Recipe.from_config(config["view"], "view") if config["view"] else None
    teacher = replace(_teacher(config, trainer), view=view)
    ranker = replace(teacher.optimizer, l2=config["judge_l2"])
    judge = Lesson({replace(teacher, optimizer=ranker, examples=Examples("reserve")): [Term(Loss(label_loss.cost))]})
    studied, taught = (
        Examples(**section, judge=None if section["pick"] == "any" else judge)
        for section in (config["student_examples"], config["teacher_examples"])
    )
    if taught.pool == "reserve" and studied.pool != "train":
        taught = replace(taught, without=studied)

    return Setup(
        student=Learner(
            "student",
            "student",
            Recipe.from_config(config["student"], "student"),
            optimizer,
            trainer,
            studied,
            view=view,
        ),
        teacher=replace(teacher, examples=taught),
        label_loss=label_loss,
        losses=losses,
        options=StrategyOptions(**divide(StrategyOptions, config["strategy"], "strategy")[0]),
        assistant=Recipe.from_config(config["assistant"], "assistant") if config["assistant"] else None,
    )


def load_data(config: Section) -> tuple[Dataset, Splitting]:
    loader, splitting = _data_recipe(config)
    data_dir = Path(config["data_dir"] or default_data_dir()).expanduser()
    data = loader.build(data_dir=data_dir, answer_column=config["teacher"].get("column"))
    if not isinstance(data, Dataset):
        raise UserError(f"{loader.name} must return a distill.Dataset, not {type(data).__name__}.")
    return data, splitting


def _data_recipe(config: Section) -> tuple[Recipe, Splitting]:
    own, rest = divide(Splitting, config["dataset"], "dataset")
    if "train" in rest and rest["_target_"] == "distill.data.digits.load":
        raise UserError("dataset.train needs dataset=text_files, table or image_folder.")
    return Recipe.from_config(rest, "dataset"), Splitting(**own)


def _teacher(config: Section, trainer: Trainer) -> Learner:
    model = dict(config["teacher"])
    train = checked_options(Learner, {"train": model.pop("train")}, "teacher")["train"]
    changes = config["teacher_optimizer"]
    optimizer = changes if "_target_" in changes else config["optimizer"] | changes
    own = replace(trainer, **checked_options(Trainer, config["teacher_trainer"], "teacher_trainer"))
    recipe = Recipe.from_config(model, "teacher")
    return Learner(
        "teacher", "teacher", recipe, with_recipe(Optimizer, optimizer, "teacher_optimizer"), own, train=train
    )
