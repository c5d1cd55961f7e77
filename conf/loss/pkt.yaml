# Probabilistic knowledge transfer, Passalis and Tefas 2018.
_target_: distill.losses.pkt
weight: 30000.0
warmup: 0
student_layers: pooled
teacher_layers: pooled
