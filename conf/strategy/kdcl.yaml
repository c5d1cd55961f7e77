# @package _global_
# KDCL-MinLogit (Guo et al. 2020).
defaults:
  - override /loss: kdcl
strategy:
  _target_: distill.plan.strategies.kdcl
  pretrain: false
