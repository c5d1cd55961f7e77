_target_: distill.plan.strategies.assistant
