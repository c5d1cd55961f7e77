# Hints from a middle layer, Romero et al. 2015.
_target_: distill.losses.FitNet
weight: 100.0
warmup: 0
student_layers: hint
teacher_layers: hint
