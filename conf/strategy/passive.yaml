_target_: distill.training.strategies.passive
