# @package _global_
defaults:
  - override /loss: kl
teacher:
  _target_: distill.teachers.encoder.Encoder
  name: sentence-transformers/all-MiniLM-L6-v2  # A model on the Hugging Face Hub, or a folder.
  prompt: null  # It goes before each text. By default the model's own.
  max_length: null  # In tokens. By default the model's own.
  int8: true  # False computes in float32 on every processor.
strategy:
  pretrain: false
  label_weight: 0.05  # The teacher has learnt the labels already, and a batch repeats them often.
