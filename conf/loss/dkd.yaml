# Decoupled knowledge distillation, Zhao et al. 2022.
_target_: distill.losses.dkd
alpha: 1.0
beta: 8.0
temperature: 4.0
weight: 1.0
warmup: 20
