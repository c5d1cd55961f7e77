# @package _global_
# Born-again networks (Furlanello et al. 2018).
defaults:
  - override /loss: kl
strategy:
  _target_: distill.plan.strategies.born_again
