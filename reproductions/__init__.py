"""Benchmarks. Run each from the checkout, as `python -m reproductions.trees.optimal`."""
