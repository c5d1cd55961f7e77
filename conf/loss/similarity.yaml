# Similarity-preserving distillation, Tung and Mori 2019.
_target_: distill.losses.similarity
weight: 3000.0
warmup: 0
student_layers: last
teacher_layers: last
