# @package _global_
defaults:
  - override /student: resnet
  - override /teacher: resnet

dataset:
  _target_: distill.data.images.sets.cifar10
  augment: true  # random shifts and flips
trainer: {batch_size: 64, patience: 10}
