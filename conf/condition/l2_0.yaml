# @package _global_
defaults:
  - override /strategy: passive
teacher_optimizer: {l2: 0}
