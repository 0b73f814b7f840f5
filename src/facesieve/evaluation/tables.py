"""The tables of a comparison, for the terminal and for the report."""

import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from facesieve.evaluation.comparison import Comparison, Entry
from facesieve.evaluation.diagnosis import Confusion, Diagnosis, Figures
from facesieve.evaluation.matching import match
from facesieve.evaluation.report import Table
from facesieve.evaluation.summary import FALSE_POSITIVES
from facesieve.text import printable

_FIGURES = "mAP50", "mAP50-95", "precision", "recall", "FP"
_LINE_WIDTH = 100
_MAX_PRINTED_CLASSES = 20  # In a confusion matrix.


def overview(comparison: Comparison) -> Table:
    """A row for each detector. For one class, it has the figures that papers on face detection give."""
    entries, class_count = comparison.entries, len(comparison.classes)
    size = f"{entries[0].summary.objects:,} objects in {len(comparison.examples):,} images"
    if class_count > 1:
        rows = [(entry.name, *_cells(entry.diagnosis.overall)) for entry in entries]
        return Table(
            f"{size}, of {class_count} classes; the last three are at the threshold", ("model", *_FIGURES), rows
        )
    rows = []
    for entry in entries:
        summary, threshold = entry.summary, entry.diagnosis.threshold
        matches = match(comparison.examples, entry.diagnosis.detections, by_name=True)
        hits = matches.hits if threshold is None else matches.hits[matches.confidence >= np.float32(threshold)]
        usual = hits.sum() / max(len(hits), 1), hits.sum() / summary.objects
        fractions = summary.ap35, summary.ap50, *summary.recall_at.values(), *usual
        rows.append((entry.name, *map(_percent, fractions), str((~hits).sum())))
    columns = "model", "ap35", "ap50", *(f"at {count} FP" for count in FALSE_POSITIVES), "precision", "recall", "FP"
    return Table(f"{size}; the last three are at the threshold, and an IoU of 0.35", columns, rows)


def class_table(diagnosis: Diagnosis) -> Table:
    rows = [(name or "all", f"{f.objects:,}", *_cells(f)) for name, f in diagnosis.classes.items()]
    threshold = "with every result" if diagnosis.threshold is None else f"at the threshold {diagnosis.threshold:.3g}"
    return Table(f"By class, {threshold} and an IoU of 0.5", ("class", "objects", *_FIGURES), rows)


def confusion_table(confusion: Confusion, *, numbered: bool = False) -> Table:
    """With `numbered`, the columns are headed by the rows' numbers, which is narrower."""
    rows, columns = list(confusion.classes), list(confusion.labels)
    if numbered:
        columns[: len(rows)] = [str(number) for number in range(1, len(rows) + 1)]
        rows = [f"{number} {name}" for number, name in enumerate(rows, 1)]
    cells = [[f"{count:,}" if count else "." for count in counts] for counts in confusion.counts.tolist()]
    return Table(
        "Confusion matrix: a row for each true class, and a column for each label given",
        ("", *columns, "(missed)"),
        [(name, *counts) for name, counts in zip([*rows, "(no object)"], cells, strict=True)],
    )


def cause_table(diagnosis: Diagnosis) -> Table:
    counts = Counter(miss.cause for miss in diagnosis.misses)
    rows = [(cause, f"{count:,}", diagnosis.advice[cause]) for cause, count in counts.most_common()]
    return Table(
        f"Missed: {len(diagnosis.misses):,} of {diagnosis.overall.objects:,}", ("cause", "objects", "what to do"), rows
    )


def left_out(comparison: Comparison, entry: Entry) -> str:
    """A sentence that names the classes that the figures leave out, if there are any."""
    names = dict.fromkeys([*comparison.examples[0].other_classes, *entry.unmeasured])
    return f"Not measured: {', '.join(names)}." if names else ""


def as_lines(comparison: Comparison) -> Iterator[str]:
    yield from _aligned(overview(comparison))
    for entry in comparison.entries:
        diagnosis = entry.diagnosis
        yield from ("", f"== {entry.name}", *_aligned(class_table(diagnosis)))
        yield from textwrap.wrap(printable(left_out(comparison, entry)), _LINE_WIDTH, max_lines=3)
        if len(diagnosis.confusion.labels) > _MAX_PRINTED_CLASSES:
            yield from ("", "The confusion matrix is too large to print; --report and --format json have it.")
        elif len(diagnosis.confusion.labels) > 1:
            is_wide = len(_aligned(confusion_table(diagnosis.confusion))[1]) > _LINE_WIDTH
            yield from ("", *_aligned(confusion_table(diagnosis.confusion, numbered=is_wide)))
        causes = cause_table(diagnosis)
        yield from ("", causes.title)
        for cause, count, advice in causes.rows:
            yield f"{count:>6} {cause}"
            indent = " " * 9
            yield from textwrap.wrap(
                printable(advice), _LINE_WIDTH, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
            )


def _cells(figures: Figures) -> tuple[str, ...]:
    fractions = figures.map50, figures.map50_95, figures.precision, figures.recall if figures.objects else None
    return *map(_percent, fractions), f"{figures.false_positives:,}"


def _percent(fraction: float | None) -> str:
    return "-" if fraction is None else f"{100 * fraction:.1f}"


def _aligned(table: Table) -> Sequence[str]:
    rows = [[printable(cell) for cell in row] for row in (table.columns, *table.rows)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [table.title, *("  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]) for row in rows)]
