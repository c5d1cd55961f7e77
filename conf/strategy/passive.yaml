_target_: distill.plan.strategies.passive
