# Mean squared difference of the logits.
_target_: distill.losses.mse_logits
weight: 1.0
warmup: 0
