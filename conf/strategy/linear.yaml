_target_: distill.plan.strategies.linear
