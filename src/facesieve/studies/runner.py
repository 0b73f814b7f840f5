"""Running experiments by name, and writing a study's report as HTML, Markdown and JSON."""

import dataclasses
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from facesieve.datasets.faces import require
from facesieve.errors import OptionError
from facesieve.evaluation.report import Claim, Plot, Section, Table, write_html
from facesieve.files import REPORT, FileKind, check_output, write_file
from facesieve.studies import fasel, heisele
from facesieve.studies.claims import RULE
from facesieve.studies.lab import Lab, cached
from facesieve.studies.markdown import write_markdown

STUDIES = {"heisele": heisele.STUDY, "fasel": fasel.STUDY}

log = logging.getLogger("facesieve.studies")


def run_studies(
    names: Sequence[str], data: Path, output: Path, *, quick: bool = False, overwrite: bool = False
) -> list[Path]:
    """Run each "study" or "study:experiment", and return the reports.

    A report holds every experiment finished in `output` so far, and none of those is run again.
    """
    chosen = [pair for name in names for pair in _resolve(name)]
    for study in dict(chosen):
        _check_reports(output, study, overwrite)
    require(data, *sorted({need for study, name in chosen for need in STUDIES[study].experiments[name].needs}))
    lab = Lab(data, output, quick)
    for study, name in chosen:
        log.info("%s:%s", study, name)
        _section(lab, study, name)
    return [_write_reports(lab, study, overwrite) for study in dict(chosen)]


def _resolve(name: str) -> list[tuple[str, str]]:
    known = [(study, experiment) for study in STUDIES for experiment in STUDIES[study].experiments]
    if matching := [pair for pair in known if name in (pair[0], ":".join(pair))]:
        return matching
    raise OptionError(f"there is no study {name!r}; choose from {', '.join([*STUDIES, *map(':'.join, known)])}")


def _check_reports(output: Path, name: str, overwrite: bool) -> None:
    kinds = {
        "html": REPORT,
        "json": FileKind("report", rb'\{"quick": \w+, "experiments": '),
        "md": FileKind("report", re.escape(f"# {STUDIES[name].title}".encode())),
    }
    for suffix, kind in kinds.items():
        check_output(output / f"{name}.{suffix}", kind, overwrite=overwrite)


@cached
def _section(lab: Lab, study: str, name: str) -> Section:
    return STUDIES[study].experiments[name].run(lab)


def _write_reports(lab: Lab, name: str, overwrite: bool) -> Path:
    study = STUDIES[name]
    sections = {e: _section(lab, name, e) for e in study.experiments if lab.has_result(_section, name, e)}
    scale = " This is a quick run, on less data than the text states." * lab.quick
    introduction = f"{study.introduction} {RULE}{scale}"
    page = lab.output / f"{name}.html"
    write_html(page, study.title, introduction, list(sections.values()))
    numbers = {key: [*_numbers(section)] for key, section in sections.items()}
    write_file(
        page.with_suffix(".json"), json.dumps({"quick": lab.quick, "experiments": numbers}, default=_plain).encode()
    )
    write_markdown(page.with_suffix(".md"), study.title, introduction, sections, overwrite=overwrite)
    return page


def _numbers(section: Section) -> Iterator[dict[str, Any]]:
    for item in section.items:
        if isinstance(item, Claim | Plot | Table):
            yield {"type": item.type} | dataclasses.asdict(item)


def _plain(value: Any) -> Any:
    return np.vectorize(lambda number: float(f"{number:.4g}"))(value).tolist()
