# @package _global_
defaults:
  - override /loss: mse_logits
  - override /strategy: passive
