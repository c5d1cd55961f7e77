"""Teachers that were made elsewhere."""
