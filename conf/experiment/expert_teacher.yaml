# @package _global_
# Maliar 2019, Figure 7.
defaults:
  - big_ideas

teacher_examples: {count: 3500}
