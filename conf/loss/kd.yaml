# Hinton et al. 2015. With standardize (Sun et al. 2024), use temperature 2 and a higher weight.
_target_: distill.losses.kd
temperature: 4.0
standardize: false
weight: 1.0
warmup: 0
