# Distances and angles between examples, Park et al. 2019.
_target_: distill.losses.rkd
distance_weight: 25.0
angle_weight: 50.0
weight: 1.0
warmup: 0
student_layers: pooled
teacher_layers: pooled
