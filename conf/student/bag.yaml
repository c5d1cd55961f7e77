# @package _global_
defaults:
  - override /optimizer: adam_bag
student:
  _target_: distill.models.bag.Bag
  encoder: ${teachers_encoder:}  # A sentence encoder to start from. By default the teacher's, if it is one.
  pieces: 30000  # The rows of the table.
  width: 128  # Of a piece's vector.
  dropout: 0.1
  max_length: 1024  # In pieces. The rest of a text is cut.
teacher_optimizer: {_target_: torch.optim.Adam, lr: 0.001}  # This student's optimizer suits no other model.
