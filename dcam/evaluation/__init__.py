"""Testing models under a bias, and the tables of results."""

REGULAR = "regular"
"""The results' name for the teacher, which has not been trained on biased photos."""
MEAN_CAM = "mean_cam"
"""Their name for the constant map: the mean Unbiased-CAM, given for every photo."""
RESTORED = "restored"
"""Their name for the teacher on photos that a classical method has repaired first."""
