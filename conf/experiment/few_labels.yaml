# @package _global_
# The main job: 100 labelled digits, and 3,900 unlabelled ones for a teacher or a peer to label.
defaults:
  - override /loss: consistency_digits
  - override /optimizer: adamw
  - override /view: affine
  - override /dataset: digits

dataset: {labels: 100}
student: {hidden: [64]}
teacher: {dropout: 0.0}
optimizer: {lr: 0.015, weight_decay: 0.2}
view: {bend: 0.25}
trainer: {batch_size: 34, max_steps: 600, unlabeled_share: 0.67}

hydra:
  mode: MULTIRUN
  sweeper:
    params:
      condition: direct,direct_longer,self_training,passive,active
