"""Probability models of tables, by MCMC over non-parametric Bayesian sum-product networks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from spnmc.api import fit, merge, resume
    from spnmc.errors import SpnmcError
    from spnmc.loading import load
    from spnmc.posterior.conditions import Range
    from spnmc.posterior.posterior import Posterior
    from spnmc.regions.images import image_regions
    from spnmc.running.progress import Progress
    from spnmc.running.stopping import Interrupted, RunFailed, Terminated
    from spnmc.simulation import simulate
    from spnmc.table import ReadOptions

__version__ = "0.4.0"
__all__ = [
    "Interrupted",
    "Posterior",
    "Progress",
    "Range",
    "ReadOptions",
    "RunFailed",
    "SpnmcError",
    "Terminated",
    "__version__",
    "fit",
    "image_regions",
    "load",
    "merge",
    "resume",
    "simulate",
]

# Each name is imported on first use, so that `spnmc --help` loads no NumPy, Numba or h5py.
_EXPORTS = {
    "api": ("fit", "merge", "resume"),
    "errors": ("SpnmcError",),
    "loading": ("load",),
    "regions.images": ("image_regions",),
    "posterior.conditions": ("Range",),
    "posterior.posterior": ("Posterior",),
    "running.progress": ("Progress",),
    "running.stopping": ("Interrupted", "RunFailed", "Terminated"),
    "simulation": ("simulate",),
    "table": ("ReadOptions",),
}


def __getattr__(name: str) -> Any:
    for module, names in _EXPORTS.items():
        if name in names:
            return getattr(import_module(f"spnmc.{module}"), name)
    raise AttributeError(f"module 'spnmc' has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
