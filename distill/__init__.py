"""Knowledge-distillation experiments with paired statistics."""

from importlib import import_module

__version__ = "0.2.0"

# Imported on first use: torch takes over a second, and several commands need none of it.
_HOMES = {
    "compare": "api",
    "trained": "api",
    "from_tensors": "data.arrays",
    "from_torch": "data.torch_datasets",
    "Dataset": "data.dataset",
    "Splitting": "data.splits",
    "UserError": "errors",
    "load_model": "models.saved",
    "Recipe": "recipe",
    "Learner": "plan.lessons",
    "Lesson": "plan.lessons",
    "Loss": "plan.lessons",
    "Term": "plan.lessons",
    "Optimizer": "plan.optimizer",
    "Runtime": "plan.settings",
    "StrategyOptions": "plan.settings",
    "Trainer": "plan.settings",
    "Setup": "plan.setup",
}
_MODULES = {"losses": "losses", "views": "data.views"}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name in _MODULES:
        return import_module(f"distill.{_MODULES[name]}")
    if name not in _HOMES:
        raise AttributeError(f"module 'distill' has no attribute {name!r}")
    return getattr(import_module(f"distill.{_HOMES[name]}"), name)
