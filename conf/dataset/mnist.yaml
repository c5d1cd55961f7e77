# @package _global_
defaults:
  - override /student: mlp
  - override /teacher: mlp

dataset:
  _target_: distill.data.images.sets.mnist
  augment: false  # random shifts
trainer: {batch_size: 128}
