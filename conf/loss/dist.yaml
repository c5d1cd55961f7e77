# Correlation of the probabilities, Huang et al. 2022.
_target_: distill.losses.dist
beta: 1.0
gamma: 1.0
temperature: 4.0
weight: 2.0
warmup: 0
