# @package _global_
defaults:
  - override /strategy: passive
