from .attribution import attribute
from .gain import train_gain
from .imputers import impute
from .removal_curves import Curves, curves

__all__ = ["Curves", "attribute", "curves", "impute", "train_gain"]
