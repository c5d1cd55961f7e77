# @package _global_
defaults:
  - override /strategy: assistant
