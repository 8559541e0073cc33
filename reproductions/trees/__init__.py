"""Benchmarks of the tree family."""
