"""The readers of tables, transactions and panels, with their parsers in `formats` and heuristics in `inference`."""
