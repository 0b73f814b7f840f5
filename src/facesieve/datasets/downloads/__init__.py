"""Building the research data folder from the publishers' own downloads. docs/data.md gives its layout."""

from facesieve.datasets.downloads.building import build_data_folder

__all__ = ["build_data_folder"]
