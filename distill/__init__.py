"""Knowledge-distillation experiments with paired statistics."""

__version__ = "0.1.0"
