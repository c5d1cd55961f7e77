# @package _global_
defaults:
  - override /loss: similarity
  - override /strategy: passive
