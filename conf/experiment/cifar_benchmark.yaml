# @package _global_
# resnet32x4 teaches resnet8x4 on CIFAR-100, with the recipe that most distillation papers share.
defaults:
  - override /dataset: cifar100
  - override /optimizer: sgd
  - override /loss: kd

experiment_name: cifar_benchmark
dataset: {validation: 0.15}
strategy: {pretrain: false}
optimizer: {lr: 0.05, momentum: 0.9, weight_decay: 5e-4, schedule: step, milestones: [150, 180, 210], gamma: 0.1}
trainer: {epochs: 240, batch_size: 64, patience: null}
