"""`mine_itemsets`, `mine_patterns` and `score_pattern`."""
