"""Pictures. These three suit any model; `digits`, `limits`, `toys` and `explorer` serve the notebooks."""

from mixlib.workbook.plots.decisions import plot_frontier, plot_partition, plot_set_confusion

__all__ = ["plot_frontier", "plot_partition", "plot_set_confusion"]
