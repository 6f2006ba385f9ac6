"""Pictures of clusterings, drawn with Matplotlib (the ``plot`` extra). Each takes ``ax=`` and returns the Axes.

Names and labels are drawn as plain text: a dollar sign does not start a formula, and TeX is not run on them.
"""

try:
    from nearfield.plot._charts import comparison, dendrogram, elbow, profiles, silhouette
    from nearfield.plot._maps import clusters, membership
except ImportError as error:
    raise ImportError("nearfield.plot needs Matplotlib: install nearfield with its 'plot' extra") from error

__all__ = ["clusters", "comparison", "dendrogram", "elbow", "membership", "profiles", "silhouette"]
