_target_: distill.plan.strategies.mean_teacher
