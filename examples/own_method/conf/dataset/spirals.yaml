_target_: own_method.spirals
examples: 900
arms: 3
