_target_: distill.plan.strategies.active
