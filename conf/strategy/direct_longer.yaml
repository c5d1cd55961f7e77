_target_: distill.training.strategies.direct_longer
