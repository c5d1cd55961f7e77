_target_: distill.training.strategies.assistant
