# @package _global_
defaults:
  - override /loss: kd
teacher:
  _target_: distill.models.timm_models.Timm
  name: resnet18.a1_in1k  # Any of timm's models. Its head is new, so it is fine-tuned first.
  pretrained: true
  size: null  # Rescale images to this many pixels a side. By default, the size that the weights expect.
teacher_optimizer: {lr: 3e-4}
teacher_trainer:
  epochs: ${smaller:10,${trainer.epochs}}
