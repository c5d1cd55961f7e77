# @package _global_
defaults:
  - override /loss: consistency
  - override /strategy: passive
