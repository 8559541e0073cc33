"""Rows as bitmaps, 32 to a word: an index of candidate tests, and counting and sampling rows with it."""
