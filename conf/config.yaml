defaults:
  - schema
  - _self_
  - student: mlp
  - teacher: mlp
  - optional assistant: ${student}
  - loss: mse_logits
  - label_loss: cross_entropy
  - optimizer: adam
  # From here on each group may choose others above it.
  - dataset: digits
  - strategy: direct
  - experiment: null
  - condition: null
  - override hydra/help: distill
  - override hydra/hydra_logging: distill
  - override hydra/job_logging: distill

# Keys that every choice of these groups has. All other defaults are in distill/cli/schema.py.
dataset:
  validation: 0.15
  labels: null
  reserve: 0
  reshuffle: false
teacher:
  train: true
optimizer:
  l2: 0.0
  schedule: constant
  milestones: []
  gamma: 0.1
  warmup: 0.0

hydra:
  job:
    name: train
    chdir: false
  output_subdir: null
  sweep:
    dir: ${out}/logs/${launch.name}
