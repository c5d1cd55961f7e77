# The last block's attention and value relations, Wang et al. 2020.
_target_: distill.losses.MiniLM
heads: null  # By default, one for each 64 of the student's width.
weight: 1.0
warmup: 0
student_layers: last_attention
teacher_layers: last_attention
