"""A study's files and TensorBoard events."""
