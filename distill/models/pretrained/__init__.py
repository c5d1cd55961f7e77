"""Frozen sentence encoders from the Hugging Face Hub, and the cache of their vectors."""
