"""The generation loop and what every algorithm shares. Knows nothing about any family."""
