# Attention transfer, Zagoruyko and Komodakis 2017. Convolutional image models only.
_target_: distill.losses.attention
weight: 1000.0
warmup: 0
student_layers: stages
teacher_layers: stages
