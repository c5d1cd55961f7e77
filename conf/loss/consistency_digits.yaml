# On the digits this did best for self-training, a teacher and peers together. Twice the weight ruined self-training.
_target_: distill.losses.consistency
weight: 10.0
warmup: 0
ramp: 0.15
clean: true
sharpen: 4.0
