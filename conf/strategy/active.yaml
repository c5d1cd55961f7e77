_target_: distill.training.strategies.active
