# @package _global_
defaults:
  - override /loss: kd
teacher:
  _target_: distill.teachers.huggingface_head.HuggingFaceHead
  name: null  # A classifier on the Hugging Face Hub, or a folder. Its classes need not be the data's.
  max_length: 256  # In tokens.
  int8: true  # False computes in float32 on every processor.
