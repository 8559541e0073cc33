"""What evolutionary search needs: transactions on the device, and a hash table of itemsets."""
