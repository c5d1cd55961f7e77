# @package _global_
defaults:
  - override /loss: dist
  - override /strategy: passive
