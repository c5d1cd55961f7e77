# @package _global_
# Maliar 2019, Figure 1.
defaults:
  - big_ideas

condition_name: n${teacher_examples.count}_l2_${teacher_optimizer.l2}
teacher_examples: {pool: all}

hydra:
  sweeper:
    params:
      condition: teacher
      teacher_examples.count: 500,1000,2000,4000
      teacher_optimizer.l2: 0,5,10
