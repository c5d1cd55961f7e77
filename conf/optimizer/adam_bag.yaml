# For student=bag and student=ngrams.
_target_: torch.optim.Adam
lr: 0.01
betas: [0.9, 0.999]
eps: 3.0e-5  # So large that a rare word takes small steps, and is not learnt by heart.
weight_decay: 0.0
schedule: cosine
