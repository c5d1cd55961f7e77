# On the digits this did best for self-training, a teacher and peers together. Such a weight needs the balance.
_target_: distill.losses.consistency
weight: 12.0
warmup: 0
ramp: 0.15
clean: true
sharpen: 4.0
balance: 0.5
