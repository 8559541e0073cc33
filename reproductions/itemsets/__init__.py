"""Benchmarks of the itemset family."""
