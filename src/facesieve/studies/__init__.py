"""The papers' experiments, rerun on public data. Each experiment has its own module."""

from facesieve.studies.runner import run_studies

__all__ = ["run_studies"]
