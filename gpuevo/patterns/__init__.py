"""Time-series patterns: the genetic programming of Ha and Moon (2015), our own, and tests out of sample.

- The language: `language`, `parsing` and `simplifying`; `matching` and `windows` evaluate it on the host.
- The data: `panel`, `question` and `schema`; `preparing` puts them on the device, where `device` evaluates genomes.
- The search: `genome`, `operators`, `thresholds`, `local_search`, `fitness`, `base`, `pattern_gp` and `paper`.
- The result: `redundancy`, `holdout` and `statistics` choose and test what `model` holds and `plotting` draws.
"""

import lazy_loader

# The public names are in `__init__.pyi`. They are imported on first use, so that a saved model loads without JAX.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
