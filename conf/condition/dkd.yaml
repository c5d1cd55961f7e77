# @package _global_
defaults:
  - override /loss: dkd
  - override /strategy: passive
