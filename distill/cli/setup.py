"""From a resolved config to the typed parts that training takes."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any, TypeVar

from omegaconf import DictConfig, OmegaConf

from distill.data.dataset import Dataset
from distill.data.splits import Splitting
from distill.errors import UserError
from distill.files import default_data_dir
from distill.plan.lessons import Examples, Learner, Lesson, Loss, Term
from distill.plan.settings import Runtime, StrategyOptions, Trainer, seed_list
from distill.plan.strategies import Setup, Strategy
from distill.recipe import Recipe, checked_options
from distill.training.optimizers import Optimizer

T = TypeVar("T")
Section = Mapping[str, Any]


def check_settings(composed: DictConfig) -> tuple[dict[str, Any], list[int], Runtime, Strategy, Setup]:
    """All that can be built without the data or a device."""
    config: Any = OmegaConf.to_container(composed, resolve=True, throw_on_missing=True)
    _data_recipe(config)
    return config, seed_list(config["seeds"]), Runtime(**config["runtime"]), make_strategy(config), make_setup(config)


def make_strategy(config: Section) -> Strategy:
    section = config["strategy"]
    return Recipe.from_config({"_target_": section["_target_"], **section["arguments"]}, "strategy.arguments").build


def make_setup(config: Section) -> Setup:
    label_loss = _with_recipe(Loss, config["label_loss"], "label_loss")
    losses = [_with_recipe(Loss, config["loss"], "loss")]
    losses += [_with_recipe(Loss, loss, f"also.{name}") for name, loss in config["also"].items()]
    optimizer, trainer = _with_recipe(Optimizer, config["optimizer"], "optimizer"), Trainer(**config["trainer"])

    teacher = _teacher(config, trainer)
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
            "student", "student", Recipe.from_config(config["student"], "student"), optimizer, trainer, studied
        ),
        teacher=replace(teacher, examples=taught),
        label_loss=label_loss,
        losses=losses,
        options=StrategyOptions(**_divide(StrategyOptions, config["strategy"], "strategy")[0]),
        assistant=Recipe.from_config(config["assistant"], "assistant") if config["assistant"] else None,
    )


def load_data(config: Section) -> tuple[Dataset, Splitting]:
    loader, splitting = _data_recipe(config)
    data = loader.build(data_dir=Path(config["data_dir"] or default_data_dir()).expanduser())
    if not isinstance(data, Dataset):
        raise UserError(f"{loader.name} must return a distill.Dataset, not {type(data).__name__}.")
    return data, splitting


def _data_recipe(config: Section) -> tuple[Recipe, Splitting]:
    own, rest = _divide(Splitting, config["dataset"], "dataset")
    if "train" in rest and rest["_target_"] == "distill.data.digits.load":
        raise UserError("dataset.train needs dataset=text_files or dataset=image_folder.")
    return Recipe.from_config(rest, "dataset"), Splitting(**own)


def _teacher(config: Section, trainer: Trainer) -> Learner:
    model = dict(config["teacher"])
    train = checked_options(Learner, {"train": model.pop("train")}, "teacher")["train"]
    changes = config["teacher_optimizer"]
    optimizer = changes if "_target_" in changes else config["optimizer"] | changes
    own = replace(trainer, **checked_options(Trainer, config["teacher_trainer"], "teacher_trainer"))
    recipe = Recipe.from_config(model, "teacher")
    return Learner(
        "teacher", "teacher", recipe, _with_recipe(Optimizer, optimizer, "teacher_optimizer"), own, train=train
    )


def _with_recipe(kind: type[T], section: Section, where: str) -> T:
    own, rest = _divide(kind, section, where)
    return kind(**own, **{"recipe": Recipe.from_config(rest, where)})


def _divide(kind: Any, section: Section, where: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keys that are fields of this dataclass, checked, and the rest, which belong to the `_target_`."""
    names = {field.name for field in fields(kind)}
    own = checked_options(kind, {key: value for key, value in section.items() if key in names}, where)
    return own, {key: value for key, value in section.items() if key not in names}
