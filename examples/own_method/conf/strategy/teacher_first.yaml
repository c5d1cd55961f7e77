_target_: own_method.teacher_first
