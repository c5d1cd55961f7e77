# @package _global_
defaults:
  - override /strategy: active
strategy: {peers: 4}
