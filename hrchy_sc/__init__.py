"""Cellular neighborhoods inside tissue compartments, from spatial omics data."""

import lazy_loader

# Names come from `__init__.pyi` and load on first use, because torch and squidpy take seconds to import.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
