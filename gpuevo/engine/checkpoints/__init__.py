"""Checkpoints: their file format, its migrations, and the identity of a run."""
