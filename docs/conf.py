"""Sphinx's settings. `make docs` builds the manual into site/."""

import bayesinf

project, release = "bayesinf", bayesinf.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "sphinx.ext.napoleon"]
html_theme, html_title = "furo", f"bayesinf {release}"
html_show_copyright = html_copy_source = False
myst_heading_anchors = 3
default_role = "code"
napoleon_use_ivar = True
autodoc_member_order, autodoc_typehints = "bysource", "none"
