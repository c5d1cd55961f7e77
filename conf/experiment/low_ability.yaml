# @package _global_
# Maliar 2019, Figure 5.
defaults:
  - big_ideas

optimizer: {lr: 0.1}
