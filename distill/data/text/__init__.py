"""From files of texts to a data set."""
