# Several teachers; the student learns from their mean logits.
_target_: distill.training.strategies.passive
teachers: 3
