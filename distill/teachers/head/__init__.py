"""The head of the encoder and TF-IDF teachers: a linear model that also learns from unlabelled texts."""
