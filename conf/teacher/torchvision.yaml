_target_: distill.models.torchvision_models.Torchvision
name: resnet50  # any of torchvision's classifiers
weights: null  # pretrained ones, such as DEFAULT; the head is always new
size: null  # rescale images to this many pixels a side; pretrained weights expect about 224
