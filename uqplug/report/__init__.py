"""What a study leaves for people: a table, summary.json, ParaView fields, plots and report.html."""

from uqplug.report.anova_page import write_anova_report
from uqplug.report.field_plots import plot_field
from uqplug.report.paraview import write_fields
from uqplug.report.plots import (
    plot_convergence,
    plot_distribution,
    plot_main_effects,
    plot_sobol,
    plot_validation,
)
from uqplug.report.publishing import publish

__all__ = [
    "plot_convergence",
    "plot_distribution",
    "plot_field",
    "plot_main_effects",
    "plot_sobol",
    "plot_validation",
    "publish",
    "write_anova_report",
    "write_fields",
]
