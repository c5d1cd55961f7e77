# @package _global_
defaults:
  - override /student: textcnn
  - override /teacher: textcnn
dataset:
  _target_: distill.data.text.sets.load
  name: ag_news
  vocabulary: 30000  # the commonest training words, padding and the unknown word included
  max_length: 400  # tokens; the rest of a text is cut
  altered_copies: 0  # of each training text, as unlabelled rows for a teacher to label
