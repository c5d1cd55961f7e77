# @package _global_
defaults:
  - override /optimizer: adam_bag
student:
  _target_: distill.models.ngrams.Ngrams
  encoder: ${teachers_encoder:}  # A sentence encoder to start from. By default the teacher's, if it is one.
  pieces: 30000  # The rows of the table.
  width: 96  # Of a piece's vector.
  hashed: 1400000  # The weights that the n-grams share.
  dropout: 0.1
  alone: null  # The share of training texts that only the vectors, or only the n-grams, see: 0.8, or 0 for pairs.
  max_length: 1024  # In pieces. The rest of a text is cut.
teacher_optimizer: {_target_: torch.optim.Adam, lr: 0.001}  # This student's optimizer suits no other model.
