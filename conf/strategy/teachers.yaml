# Several teachers; the student learns from their mean logits.
_target_: distill.plan.strategies.passive
teachers: 3
