# The plain Kullback-Leibler divergence, as deep mutual learning uses it.
defaults:
  - kd
temperature: 1.0
