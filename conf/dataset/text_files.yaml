# @package _global_
defaults:
  - override /student: textcnn
  - override /teacher: textcnn
dataset:
  _target_: distill.data.text.files.load
  train: null  # a table of labelled texts
  test: null  # left out, test_share of each class is held out
  unlabeled: null  # texts that only teachers and peers label
  text_column: text
  label_column: label
  task: null  # classification, multilabel or regression
  test_share: 0.2
  split_seed: 0  # of the held-out rows, which every training seed shares
  vocabulary: 30000  # the commonest training words, padding and the unknown word included
  max_length: 400  # tokens; the rest of a text is cut
  altered_copies: 0  # of each training text, as unlabelled rows for a teacher to label
