"""Sphinx settings, and the table of metrics, which comes from the registry."""

from pathlib import Path

import nearfield
from nearfield._metrics.registry import METRICS

project = "nearfield"
release = nearfield.__version__
copyright = "the nearfield developers"

extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 3
exclude_patterns = ["_build"]
default_role = "py:obj"
autodoc_typehints = "none"
autodoc_member_order = "bysource"
numpydoc_show_class_members = False
html_theme = "furo"


def metric_row(metric):
    names = f"**`{metric.name}`**" + "".join(f", `{alias}`" for alias in metric.aliases)
    fails = ", ".join(axiom.replace("_", "-") for axiom, holds in metric.axioms._asdict().items() if not holds)
    parameters = ", ".join(f"`{name}`" for name in metric.parameters)
    return f"| {names} | ${metric.formula}$ | {parameters} | {f'not {fails}' if fails else 'all'} | {metric.good_for} |"


table = [
    "| Names | Formula | Parameters | Axioms | Good for |",
    "|---|---|---|---|---|",
    *map(metric_row, METRICS.values()),
]
generated = Path(__file__).parent / "_build" / "metrics-table.txt"
generated.parent.mkdir(exist_ok=True)
generated.write_text("\n".join(table), "utf-8")
