"""Reading files, and making data sets."""
