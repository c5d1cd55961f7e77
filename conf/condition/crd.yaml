# @package _global_
defaults:
  - override /loss: crd
  - override /strategy: passive
