# @package _global_
# Maliar 2019, Figure 8.
defaults:
  - big_ideas

teacher_examples: {pick: easy}
