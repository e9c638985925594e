"""Showing what a network is and how a run went: tables, plots, the HTML report and the run folder.

Matplotlib, Jinja2 and Rich are slow to import, so each is loaded only by what draws with it.
"""

from ranvier.report.folder import RunFolder, RunFolderError, RunSettings
from ranvier.report.table import Table

__all__ = ["RunFolder", "RunFolderError", "RunSettings", "Table"]
