_target_: own_method.margins
beta: 1.0
weight: 1.0
