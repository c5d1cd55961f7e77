_target_: distill.plan.strategies.born_again
