# A pretrained transformer takes a rate that falls with its width: 0.00005 at 768, and 0.0003 at 128.
defaults:
  - adamw
lr: ${rate_for:${student.name}}
warmup: 0.3
