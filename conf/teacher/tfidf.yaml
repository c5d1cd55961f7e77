# @package _global_
defaults:
  - override /loss: kl
teacher:
  _target_: distill.teachers.tfidf.TfidfTeacher
strategy:
  pretrain: false
  label_weight: 0.05  # The teacher has learnt the labels already, and a batch repeats them often.
