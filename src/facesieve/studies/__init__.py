"""The papers' experiments, rerun on public data. One module an experiment."""

from facesieve.studies.runner import run_studies

__all__ = ["run_studies"]
