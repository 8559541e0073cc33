"""Time-series patterns: the genetic programming of Ha and Moon (2015), our own, and tests out of sample."""

import lazy_loader

# The public names are in `__init__.pyi`. They are imported on first use, so that a saved model loads without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
