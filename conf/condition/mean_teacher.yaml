# @package _global_
defaults:
  - override /strategy: mean_teacher
