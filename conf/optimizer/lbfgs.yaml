# Full batch, with a line search. An epoch is `iterations` evaluations of the loss.
_target_: distill.training.lbfgs.LBFGS
lr: 1.0
history: 10
iterations: 20
