# Hidden states and attention scores of evenly spaced blocks, Jiao et al. 2020.
_target_: distill.losses.TinyBERT
hidden_weight: 1.0
attention_weight: 1.0
heads: null  # By default, one for each 64 of the student's width.
weight: 1.0
warmup: 0
student_layers: blocks
teacher_layers: blocks
