# @package _global_
defaults:
  - override /strategy: active
strategy: {label_weight: 0.0}
