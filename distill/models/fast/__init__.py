"""CPU kernels behind the text models."""
