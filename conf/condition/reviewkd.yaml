# @package _global_
defaults:
  - override /loss: reviewkd
  - override /strategy: passive
