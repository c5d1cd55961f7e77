# @package _global_
defaults:
  - override /loss: kd
  - override /strategy: passive
loss: {standardize: true, temperature: 2.0}
