"""The commands: the only code that knows Hydra's runtime or prints."""
