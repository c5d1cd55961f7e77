"""From image files to a data set."""
