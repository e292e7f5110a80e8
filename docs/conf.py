"""Sphinx's settings. The tutorials are shown with the outputs that they were saved with."""

from importlib.metadata import version as installed_version

project = "hrchy_sc"
version = release = installed_version(project)
extensions = ["myst_nb", "sphinx.ext.autodoc", "sphinx.ext.autosummary", "sphinx.ext.napoleon"]
exclude_patterns = ["_build"]
default_role = "code"

myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
nb_execution_mode = "off"
nb_merge_streams = True
autodoc_typehints = "none"
napoleon_custom_sections = ["Returns"]  # as prose, since they name slots and not types

html_theme = "furo"
html_title = project
html_show_copyright = False
