# Binary cross-entropy against the teacher's normalised sigmoids.
_target_: distill.losses.sigmoid_kd
weight: 1.0
warmup: 0
