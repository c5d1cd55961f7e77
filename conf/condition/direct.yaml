# @package _global_
defaults:
  - override /strategy: direct
