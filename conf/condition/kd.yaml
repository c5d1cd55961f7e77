# @package _global_
defaults:
  - override /loss: kd
  - override /strategy: passive
