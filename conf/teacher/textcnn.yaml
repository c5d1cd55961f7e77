_target_: distill.models.textcnn.TextCNN
width: 300  # of a word vector
kernels: [2, 3, 4, 5]
channels: 32
second_channels: 16  # of a second convolution, across the pooled vectors
second_kernel: 2
dropout: 0.0
vectors: null  # a GloVe or word2vec text file to start from
encoder: null  # A sentence encoder to start from.
