"""A student's starting word vectors, from an encoder."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from distill.models.pretrained.encoder import load_encoder

COMMON = 1e-3  # A word that makes up this share of the texts starts with half its vector.


def starting_table(encoder: str, words: Sequence[str], counts: np.ndarray, width: int) -> Tensor:
    """The encoder's input vector of each word, on its main axes, and shorter for common words.

    Any columns beyond the encoder's own width are 0.
    """
    vectors = load_encoder(encoder).word_vectors(words)
    vectors -= vectors.mean(0)
    axes = torch.linalg.eigh((vectors.T @ vectors).double()).eigenvectors.flip(1)[:, :width].float()
    axes *= axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # The library leaves each axis's sign open.
    table = (vectors @ axes) * torch.from_numpy(COMMON / (COMMON + counts / max(1, counts.sum()))).float()[:, None]
    return F.pad(0.1 * table / table.std().clamp(min=1e-12), (0, width - table.shape[1]))
