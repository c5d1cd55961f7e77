# On the digits this rate gave the teacher a better validation accuracy than 0.001, and the student the same.
defaults:
  - adam
lr: 0.003
