_target_: distill.models.mlp.MLP
hidden: [256]
activation: relu
dropout: 0.3
init_range: null
