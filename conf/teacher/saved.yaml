# @package _global_
defaults:
  - override /loss: kd
teacher:
  _target_: distill.teachers.saved.Saved
  path: null  # a model's folder from an earlier study
  train: false  # true fine-tunes it first
  class_order: null  # the data's class for each output, if the names differ
  allow: []  # packages whose code the model may run
