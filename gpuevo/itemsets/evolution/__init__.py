"""Evolutionary search: transactions on the device, a hash table of itemsets, the algorithms' base, and their driver."""
