# @package _global_
# A teacher's assistant (Mirzadeh et al. 2020).
defaults:
  - override /loss: kd
strategy:
  _target_: distill.plan.strategies.assistant
