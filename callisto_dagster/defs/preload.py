"""Does once, in the process that each step is forked from, what would take every step a few seconds.

Nothing here may start a thread, as any computation in polars does: a forked step would wait for it forever.
"""

import gc
import pkgutil
from importlib import import_module

from callisto_dagster.model.code_version import code_version
from callisto_dagster.services import derive
from callisto_dagster.services.derive.refresh import all_steps

for module in pkgutil.walk_packages(derive.__path__, f"{derive.__name__}."):
    import_module(module.name)
all_steps()
code_version()
# A step's garbage collector then leaves these objects alone, and so does not copy their memory.
gc.freeze()
