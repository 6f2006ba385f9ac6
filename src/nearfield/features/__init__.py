"""Centroid features for prediction, and a fair test of whether they help."""

from nearfield.cluster import CenterTable
from nearfield.features._comparison import Comparison, compare_features
from nearfield.features._transformer import CentroidFeatures

__all__ = ["CenterTable", "CentroidFeatures", "Comparison", "compare_features"]
