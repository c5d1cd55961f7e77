# @package _global_
defaults:
  - override /loss: fitnet
  - override /strategy: passive
