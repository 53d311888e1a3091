"""ROAD (Rong et al. 2022): do a map's pixels matter to the model?

The names in `__init__.pyi` are public; the submodules are not. `impute` works without TensorFlow.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
