# resnet14x4.
_target_: distill.models.resnet.ResNet
depth: 14  # 6n + 2
widths: [32, 64, 128, 256]  # of the stem and the three stages
