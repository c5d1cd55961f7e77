# @package _global_
defaults:
  - override /loss: kl
teacher:
  _target_: distill.teachers.logits.Logits
  path: null  # a .npy array or a table: a row per example, a column per class
  train: false
  fine_tune: ${.train}
  class_order: null  # the data's class for each column, if the names differ
  values: auto  # or logits, or probabilities
