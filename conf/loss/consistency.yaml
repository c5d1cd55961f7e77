# The squared distance between the probabilities, from a sharpened target on the clean view.
_target_: distill.losses.consistency
weight: 3.0
warmup: 0
ramp: 0.3
clean: true
sharpen: 2.0
