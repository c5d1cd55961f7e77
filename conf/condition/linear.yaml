# @package _global_
defaults:
  - override /strategy: linear
