# @package _global_
defaults:
  - override /loss: kd
teacher:
  _target_: distill.teachers.huggingface.HuggingFace
  name: null  # a model on the Hugging Face Hub, or a folder
  train: false  # true fine-tunes it first
  fine_tune: ${.train}
  max_length: 256  # tokens
  int8: true  # False computes the logits that it teaches with in float32 on every processor.
  class_order: null  # the data's class for each output, if the names differ
teacher_optimizer: {lr: 2e-5}
teacher_trainer:
  epochs: ${smaller:3,${trainer.epochs}}
