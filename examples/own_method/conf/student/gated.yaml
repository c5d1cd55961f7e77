_target_: own_method.Gated
hidden: 16
