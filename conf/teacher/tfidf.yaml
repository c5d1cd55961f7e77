# @package _global_
defaults:
  - override /loss: kl
teacher:
  _target_: distill.teachers.tfidf.TfidfTeacher
strategy:
  pretrain: false
