"""Evolutionary data mining in JAX: models that a person can read.

The public names are listed in `__init__.pyi`. Each is imported when it is first used, so that `import gpuevo` is
quick and research code never loads pandas, scikit-learn or matplotlib.
"""

import lazy_loader

from gpuevo.moved import install_aliases
from gpuevo.version import __version__ as __version__

__getattr__, _, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]


install_aliases()
