"""Names that load on first use, so that `import dcam` and `--help` need no TensorFlow."""

import collections
import pkgutil
from typing import Any


class Registry(collections.UserDict[str, Any]):
    """An entry may be given as `"module:name"`, and is then imported when it is looked up."""

    def __getitem__(self, name: str) -> Any:
        return pkgutil.resolve_name(entry) if isinstance(entry := self.data[name], str) else entry
