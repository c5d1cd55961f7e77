# @package _global_
# Maliar 2019, Figure 4.
defaults:
  - big_ideas

teacher_examples: {pick: hard}
