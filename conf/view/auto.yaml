# The data set's own view. See docs/teaching.md.
{}
