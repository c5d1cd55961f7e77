# On the digits this did best for self-training, a teacher and peers together. At a weight of 10, some seeds collapse.
_target_: distill.losses.consistency
weight: 4.0
warmup: 0
ramp: 0.15
clean: true
sharpen: 4.0
