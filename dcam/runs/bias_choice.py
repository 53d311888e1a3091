"""Which bias a run applies, given its dataset and what the user named."""

from dcam.biases import Bias, Levels, Named, chosen
from dcam.biases.bundled import Bundled
from dcam.biases.day_to_night import DayToNight
from dcam.biases.pairs import Pairs
from dcam.data.dataset import Dataset
from dcam.errors import DcamError


def bias_from_clean(dataset: Dataset, named: Named, levels: Levels) -> Bias:
    """The named bias, whatever degraded photos the dataset has beside its clean ones."""
    bias = chosen(named, levels)
    if isinstance(bias, DayToNight) and not (dataset.manifest.get("night") or dataset.manifest.get("paired")):
        raise DcamError(
            f"{dataset.name}: has no night frames; {DayToNight.name} needs one for each photo, as "
            "--degraded or in a degraded column"
        )
    return bias


def bias_for(dataset: Dataset, named: Named | None, levels: Levels) -> Bias:
    """Pairs, bundles and night frames bring their own bias; other photos get a simulated one."""
    if named == DayToNight.name or (named is None and dataset.manifest.get("night")):
        return bias_from_clean(dataset, DayToNight.name, levels)
    if dataset.bundle:
        bias: Bias = Bundled(dataset.bundle["bias"])
    elif dataset.manifest.get("paired"):
        bias = Pairs()
    else:
        return bias_from_clean(dataset, "blur" if named is None else named, levels)
    if levels is not None or named not in (None, bias.name):
        raise DcamError(f"{dataset.name}: its photos are degraded already, so bias and levels do not apply")
    return bias
