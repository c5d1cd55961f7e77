# @package _global_
defaults:
  - override /strategy: passive
strategy: {label_weight: 0.0}
