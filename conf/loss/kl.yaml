# The plain Kullback-Leibler divergence, as deep mutual learning uses it.
_target_: distill.losses.kd
temperature: 1.0
standardize: false
weight: 1.0
warmup: 0
