"""A page about a run, and its plots as Matplotlib figures. Needs the extra `report`."""

from spnmc.report.clusters import plot_clusters
from spnmc.report.dependence import plot_dependence
from spnmc.report.marginals import plot_marginals
from spnmc.report.page import write_report
from spnmc.report.regions import plot_regions
from spnmc.report.traces import plot_traces

__all__ = [
    "plot_clusters",
    "plot_dependence",
    "plot_marginals",
    "plot_regions",
    "plot_traces",
    "write_report",
]
