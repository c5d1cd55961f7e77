# @package _global_
# KDCL (Guo et al. 2020), with the mean of the peers' logits as the target.
defaults:
  - override /loss: kl
strategy:
  _target_: distill.plan.strategies.kdcl
  pretrain: false
