# Mean squared difference of the probabilities. It is at most 2 / classes: raise the weight with more classes.
_target_: distill.losses.mse_probs
weight: 10.0
warmup: 0
