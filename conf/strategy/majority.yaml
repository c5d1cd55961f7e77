_target_: distill.plan.strategies.majority
