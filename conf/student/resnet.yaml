# resnet8x4. For a plain CIFAR ResNet such as resnet20, set the depth and widths: [16, 16, 32, 64].
_target_: distill.models.resnet.ResNet
depth: 8  # 6n + 2
widths: [32, 64, 128, 256]  # of the stem and the three stages
