"""Classification rules: our rule lists, and the algorithm of Beheshti Roui et al. (2021)."""

import lazy_loader

# The public names are in `__init__.pyi`. They are imported on first use, so that a saved model loads without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
