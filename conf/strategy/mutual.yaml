# @package _global_
# Deep mutual learning (Zhang et al. 2018): peers that start untrained.
defaults:
  - override /loss: kl
strategy:
  _target_: distill.plan.strategies.active
  pretrain: false
