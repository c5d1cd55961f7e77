"""From files to splits of tensors."""
