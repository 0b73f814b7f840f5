"""Run facesieve beside its peers on one thread, and print accuracy and speed as a Markdown table."""

import re
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter
from measuring import data_parser, read
from peers import REFERENCE, Entrant, entrants
from rich.console import Console
from rich.progress import track

from facesieve.datasets.example import Example
from facesieve.evaluation import summarise

VGA = 640 * 480
SLOW_SECONDS = 0.1  # A run this long is steady enough to be timed once.


@dataclass(frozen=True)
class Row:
    entrant: Entrant
    milliseconds: float
    cmu: tuple[float, float]
    ap35: float
    ap50: float
    fairface: float
    worst_group: float
    landmark_error: float | None


def time_all(field: list[Entrant], examples: list[Example]) -> np.ndarray:
    """Milliseconds per 640x480 pixels. Entrants take turns on each image, so that drift hits all alike."""
    totals = np.zeros(len(field))
    for entrant in field:
        entrant.detect(examples[0].image)
    for example in track(examples, "timing", console=Console(stderr=True), auto_refresh=False):
        for index, entrant in enumerate(field):
            times = []
            while len(times) < 3 and sum(times) < SLOW_SECONDS:
                start = time.perf_counter()
                entrant.detect(example.image)
                times.append(time.perf_counter() - start)
            totals[index] += min(times)
    return 1000 * totals * VGA / sum(example.image[..., 0].size for example in examples)


def measure(field: list[Entrant], data: Path) -> list[Row]:
    cmu, wider, fairface = (read(data / "test" / name) for name in ("cmu", "wider", "fairface"))
    rows = []
    for entrant, milliseconds in zip(field, time_all(field, wider), strict=True):
        detect_all = entrant.detect_all or entrant.detect
        on_cmu, on_wider = (summarise(s, [detect_all(e.image) for e in s]) for s in (cmu, wider))
        crops = summarise(fairface, [entrant.detect(e.image) for e in fairface])
        accuracy = (
            (on_cmu.recall_at[9], on_cmu.recall_at[75]),
            on_wider.ap35,
            on_wider.ap50,
            crops.recall,
            min(crops.recall_by_group.values()),
        )
        has_landmarks = entrant.family != "face-components"  # Its five points are other ones.
        rows.append(Row(entrant, milliseconds, *accuracy, on_cmu.median_landmark_error if has_landmarks else None))
    return rows


def print_table(rows: list[Row]) -> None:
    reference = next(row.milliseconds for row in rows if row.entrant.name == REFERENCE)
    print("| Detector | ms | Speed | WIDER ap35 / ap50 | CMU at 9 / 75 FP | FairFace (worst group) | Landmark error |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for row in rows:
        error = f"{100 * row.landmark_error:.1f}" if row.landmark_error else ""
        print(
            f"| {row.entrant.name} | {row.milliseconds:.2f} | {reference / row.milliseconds:.2f}x "
            f"| {100 * row.ap35:.1f} / {100 * row.ap50:.1f} | {100 * row.cmu[0]:.1f} / {100 * row.cmu[1]:.1f} "
            f"| {100 * row.fairface:.1f} ({100 * row.worst_group:.1f}) | {error} |"
        )


def plot(rows: list[Row], path: Path) -> None:
    rows = [row for row in rows if row.ap35 > 0.6]  # The classic detectors would squeeze the rest together.
    figure = Figure(figsize=(7.5, 4), layout="constrained")
    axes = figure.subplots()
    for family in dict.fromkeys(row.entrant.family for row in rows):
        members = [row for row in rows if row.entrant.family == family]
        points = [(row.milliseconds, 100 * row.ap35) for row in members]
        is_ours = members[0].entrant.name.startswith("face")
        colour = "#d1495b" if is_ours else "#30638e"
        axes.plot(*zip(*points, strict=True), "o-", color=colour)
        for row, point in zip(members, points, strict=True):
            label = (
                row.entrant.name.replace(", ONNX Runtime", "").replace("facesieve, ", "").replace(", scaled by", " at")
            )
            is_above = is_ours or label.startswith("SCRFD")
            offset, side = ((0, 7), "center") if is_above else ((5, -11), "left")
            axes.annotate(label, point, offset, textcoords="offset points", ha=side, color=colour, size=8)
    axes.set(xscale="log", xlabel="milliseconds per 640x480 pixels, one thread", ylabel="WIDER FACE ap35")
    axes.set_title("facesieve (red) and its peers on colour photos", size=10)
    axes.xaxis.set_major_formatter(ScalarFormatter())
    axes.margins(0.16, 0.1)
    axes.grid(alpha=0.3)
    figure.savefig(path, dpi=120)


if __name__ == "__main__":
    parser = data_parser(__doc__)
    parser.add_argument("--model", default="face")
    parser.add_argument("--only", default="", metavar="REGEX", help="run only these, and the reference")
    parser.add_argument("--plot", type=Path, metavar="FILE.png")
    arguments = parser.parse_args()
    everyone = entrants(arguments.data, arguments.model)
    chosen = [e for e in everyone if e.name == REFERENCE or re.search(arguments.only, e.name)]
    results = measure(chosen, arguments.data)
    print_table(results)
    if arguments.plot:
        plot(results, arguments.plot)
