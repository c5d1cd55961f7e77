_target_: distill.training.strategies.teacher_only
