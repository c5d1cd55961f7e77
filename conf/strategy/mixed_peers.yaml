_target_: distill.training.strategies.mixed_peers
