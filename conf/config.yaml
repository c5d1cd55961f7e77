defaults:
  - schema
  - _self_
  # Each group may choose others above it.
  - loss: consistency
  - label_loss: cross_entropy
  - optimizer: adam
  - view: auto
  - student: mlp
  - teacher: mlp
  - optional assistant: ${student}
  - dataset: digits
  - strategy: direct
  - experiment: null
  - condition: null
  - override hydra/help: distill
  - override hydra/hydra_logging: distill
  - override hydra/job_logging: distill

# Keys that every choice of these groups has. All other defaults are in distill/cli/schema.py.
dataset:
  validation: null
  labels: null
  reserve: 0
  reshuffle: false
  select: true
teacher:
  train: true
optimizer:
  l2: 0.0
  schedule: null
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
