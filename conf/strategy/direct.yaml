_target_: distill.plan.strategies.direct
