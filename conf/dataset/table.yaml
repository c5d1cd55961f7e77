# @package _global_
dataset:
  _target_: distill.data.table.load
  train: null  # a table of numeric and categorical columns; a blank label means unlabelled
  test: null  # left out, test_share of each class is held out
  unlabeled: null  # more rows that only teachers and peers label
  label_column: label
  columns: null  # the inputs; by default all but ids, free text and constants
  ignore: []
  categorical: []  # columns whose numbers only name categories
  task: null  # classification, unless the labels do not look like classes
  test_share: 0.2
  split_seed: 0  # of the held-out rows, which every training seed shares
