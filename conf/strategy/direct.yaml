_target_: distill.training.strategies.direct
