# @package _global_
defaults:
  - override /loss: attention
  - override /strategy: passive
