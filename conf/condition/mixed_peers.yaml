# @package _global_
defaults:
  - override /strategy: mixed_peers
