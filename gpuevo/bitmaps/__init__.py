"""Rows as bitmaps, 32 to a word: the index of tests, and the two doors to the rows, count and sample."""
