"""High-utility itemsets: PHUI-GA (Jiang et al., 2024), a memetic variant of it, and exact search."""

import lazy_loader

# The public names are in `__init__.pyi`. They are imported on first use, so that a saved model loads without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
