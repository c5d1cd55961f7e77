# @package _global_
defaults:
  - override /loss: pkt
  - override /strategy: passive
