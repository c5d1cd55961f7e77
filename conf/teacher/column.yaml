# @package _global_
defaults:
  - override /loss: kl
teacher:
  _target_: distill.teachers.column.Column
  column: null  # the column of your tables that holds another model's answers
  train: false
  fine_tune: ${.train}
