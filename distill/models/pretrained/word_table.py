"""A student's starting word vectors, from an encoder."""

from collections.abc import Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from distill.models.pretrained.encoder import load_encoder

COMMON = 1e-3  # A word that makes up this share of the texts starts with half its vector.
WORDS_SHARE = 0.1


def starting_table(encoder: str, words: Sequence[str], texts: Sequence[np.ndarray], width: int) -> Tensor:
    """The encoder's input vector of each word, shorter for common words, on the axes along which the texts differ.

    `texts` hold the words' numbers. Any columns beyond the encoder's own width are 0.
    """
    vectors = load_encoder(encoder).word_vectors(words)
    vectors -= vectors.mean(0)
    flat = torch.from_numpy(np.concatenate(texts)).long()
    vectors *= (COMMON / (COMMON + flat.bincount(minlength=len(words)) / max(1, len(flat))))[:, None]
    bags = F.embedding_bag(flat, vectors, torch.tensor([0, *map(len, texts)]).cumsum(0)[:-1])
    # The words' own spread fills the axes that few texts leave open.
    spread = F.normalize(bags).T.cov(correction=0) + WORDS_SHARE * F.normalize(vectors).T.cov(correction=0)
    axes = torch.linalg.eigh(spread.double()).eigenvectors.flip(1)[:, :width].float()
    axes *= axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # The library leaves each axis's sign open.
    table = vectors @ axes
    return F.pad(0.1 * table / table.std().clamp(min=1e-12), (0, width - table.shape[1]))
