# @package _global_
defaults:
  - override /student: resnet
  - override /teacher: resnet

dataset:
  _target_: distill.data.images.folder.load
  train: null  # a folder with one sub-folder per class
  test: null  # the same layout; without it, a fixed fifth of each class
  size: null  # pixels a side; by default the images' own, up to 64
  augment: false  # random shifts and flips
trainer: {batch_size: 32, patience: 10}
