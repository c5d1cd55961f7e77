_target_: distill.training.strategies.born_again
