"""What a label is, and how outputs are scored against labels."""
