# @package _global_
defaults:
  - override /loss: mse_probs
  - override /strategy: passive
