_target_: distill.models.mlp.MLP
hidden: [32]
activation: relu
dropout: 0.0
init_range: null
