"""Large runs: growth, many devices, islands, and where a generation's time goes."""
