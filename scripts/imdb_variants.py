"""The TextCNN with word vectors as other code starts them, for `student._target_=scripts.imdb_variants.NAME`."""

from torch import nn

from distill.models.textcnn import TextCNN


def unit_normal(vocabulary_size: int, classes: int, **options) -> TextCNN:
    """They start from N(0, 1), PyTorch's default."""
    model = TextCNN(vocabulary_size, classes, **options)
    nn.init.normal_(model.embedding.weight)
    return model


def frozen(vocabulary_size: int, classes: int, **options) -> TextCNN:
    """They start from N(0, 1) and stay there."""
    model = unit_normal(vocabulary_size, classes, **options)
    model.embedding.requires_grad_(False)
    return model
