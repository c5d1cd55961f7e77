_target_: distill.losses.cross_entropy
smoothing: 0.0
