"""Tables on the host: column types, the schema, candidate tests and encoding. NumPy only."""
