# @package _global_
defaults:
  - override /optimizer: adam_digits

dataset:
  _target_: distill.data.digits.load
  test: 1000
