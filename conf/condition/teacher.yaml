# @package _global_
defaults:
  - override /strategy: teacher_only
