# @package _global_
defaults:
  - override /loss: kd
  - override /strategy: passive
loss: {standardize: true, temperature: 2.0, weight: 9.0}  # The authors' setting, Sun et al. 2024.
strategy: {label_weight: 0.1}
