_target_: distill.plan.strategies.mixed_peers
