_target_: distill.plan.strategies.self_training
