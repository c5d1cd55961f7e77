# @package _global_
defaults:
  - override /student: gated
  - override /dataset: spirals

baseline: kd
seeds: 5
optimizer: {lr: 0.02}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      condition: direct_longer,kd,mine
