# Knowledge review, Chen et al. 2021.
_target_: distill.losses.ReviewKD
weight: 5.0
warmup: 20
student_layers: stages+pooled
teacher_layers: preact
