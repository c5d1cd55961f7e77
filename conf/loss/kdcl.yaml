# `kd` at the temperature that KDCL uses, Guo et al. 2020.
_target_: distill.losses.kd
temperature: 2.0
standardize: false
weight: 1.0
warmup: 0
