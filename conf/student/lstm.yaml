_target_: distill.models.lstm.TextLSTM
width: 300  # of a word vector
hidden: 150  # in each direction
bidirectional: false
dropout: 0.0
vectors: null  # a GloVe or word2vec text file to start from
encoder: ${teachers_encoder:}  # A sentence encoder to start from. By default the teacher's, if it is one.
