"""The names under which saved models record distill's own architectures. They stay the same when a file moves."""

from typing import Any

ARCHITECTURES = {
    "bag": "distill.models.bag.Bag",
    "constant": "distill.models.constant.Constant",
    "encoder": "distill.teachers.encoder.Encoder",
    "huggingface": "distill.teachers.huggingface.HuggingFace",
    "huggingface_head": "distill.teachers.huggingface_head.HuggingFaceHead",
    "linear": "distill.models.linear.Linear",
    "lstm": "distill.models.lstm.TextLSTM",
    "mlp": "distill.models.mlp.MLP",
    "ngrams": "distill.models.ngrams.Ngrams",
    "resnet": "distill.models.resnet.ResNet",
    "saved": "distill.teachers.saved.Saved",
    "textcnn": "distill.models.textcnn.TextCNN",
    "tfidf": "distill.teachers.tfidf.TfidfTeacher",
    "timm": "distill.models.timm_models.Timm",
    "torchvision": "distill.models.torchvision_models.Torchvision",
}


def architecture_name(target: Any) -> str:
    """Its name in the table, or else its import path."""
    path = f"{target.__module__}.{getattr(target, '__qualname__', type(target).__name__)}"
    return next((name for name, own in ARCHITECTURES.items() if own == path), path)


def from_format_1(path: str) -> str:
    """Format 1 recorded the import paths of its day, whose classes have kept their names."""
    by_class = {own.rpartition(".")[2]: name for name, own in ARCHITECTURES.items()}
    return by_class.get(path.rpartition(".")[2], path) if path.startswith("distill.models.") else path
