_target_: distill.plan.strategies.teacher_only
