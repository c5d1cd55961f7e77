# @package _global_
# Maliar 2019, Figure 6.
defaults:
  - big_ideas

student_examples: {pool: reserve, count: 500, pick: hard}
