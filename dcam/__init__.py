"""Grad-CAM heatmaps that stay right on degraded photos.

The names in `__init__.pyi` are the public API; every other submodule is private. They load on first use, so
that importing dcam does not import TensorFlow.
"""

import lazy_loader

from dcam.version import __version__ as __version__

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
