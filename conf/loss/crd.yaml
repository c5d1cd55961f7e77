# Contrastive representation distillation, Tian et al. 2020.
_target_: distill.losses.CRD
width: 128
negatives: 16384
temperature: 0.07
momentum: 0.5
weight: 0.8
warmup: 0
student_layers: pooled
teacher_layers: pooled
