# @package _global_
# Maliar 2019 (arXiv 1903.03408), Figure 2. The paper's other figures are changes to this one.
defaults:
  - override /loss: sigmoid_kd
  - override /label_loss: binary_cross_entropy
  - override /optimizer: sgd
  - override /view: none
  - override /dataset: digits

dataset: {validation: 0.0, reserve: 3500, reshuffle: true}
student: {hidden: [25], activation: sigmoid, init_range: 0.12}
teacher: {hidden: [25], activation: sigmoid, init_range: 0.12, dropout: 0.0}
strategy: {pretrain: false, label_weight: 0.0}
optimizer: {lr: 0.5}
trainer: {epochs: 1, batch_size: 1, evaluate_every: 25}
teacher_optimizer: {_target_: distill.training.lbfgs.LBFGS, iterations: 150, l2: 0.0}
teacher_trainer: {evaluate_every: null}
teacher_examples: {pool: reserve, count: 500}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      condition: labels,l2_0,l2_5,l2_10,smoothed_labels
