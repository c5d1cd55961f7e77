# @package _global_
defaults:
  - override /strategy: self_training
