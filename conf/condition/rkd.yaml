# @package _global_
defaults:
  - override /loss: rkd
  - override /strategy: passive
