# @package _global_
defaults:
  - override /strategy: kdcl
