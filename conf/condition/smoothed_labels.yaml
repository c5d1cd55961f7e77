# @package _global_
defaults:
  - override /strategy: direct
label_loss: {smoothing: 0.4}
