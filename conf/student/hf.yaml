# @package _global_
defaults:
  - override /optimizer: adamw_hf
  - override /view: none
student:
  _target_: distill.teachers.huggingface.HuggingFace
  name: ${oc.select:teacher.name,null}  # A model on the Hugging Face Hub, or a folder. By default the teacher's.
  fine_tune: true
  keep_layers: null  # Such as [0,2,4], to keep only these of its blocks.
  max_length: 256  # In tokens.
trainer: {batch_size: 32, patience: 3}
teacher_optimizer: {_target_: torch.optim.Adam, lr: 0.001}  # This student's optimizer suits no other model.
