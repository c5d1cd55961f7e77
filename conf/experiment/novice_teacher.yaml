# @package _global_
# Maliar 2019, Figure 3.
defaults:
  - big_ideas

teacher_examples: {count: 100}
