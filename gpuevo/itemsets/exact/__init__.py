"""Exact search for high-utility itemsets."""
