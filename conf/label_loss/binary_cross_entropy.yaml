# One sigmoid for each class, summed over the classes.
_target_: distill.losses.binary_cross_entropy
smoothing: 0.0
