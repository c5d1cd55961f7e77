# @package _global_
defaults:
  - override /loss: margins
  - override /strategy: teacher_first
