# For student=bag and student=ngrams.
_target_: torch.optim.Adam
lr: 0.005
betas: [0.9, 0.999]
eps: 1.0e-8
weight_decay: 0.0
schedule: cosine
