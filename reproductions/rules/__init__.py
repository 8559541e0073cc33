"""Benchmarks of the rule family."""
