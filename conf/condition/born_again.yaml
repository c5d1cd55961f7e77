# @package _global_
defaults:
  - override /strategy: born_again
