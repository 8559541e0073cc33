"""Public data sets: where each is published, and how it is found, checked and read."""
