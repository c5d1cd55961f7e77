"""Runs a job across its seeds: the check before training, the store, checkpoints and recording."""
