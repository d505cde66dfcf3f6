"""The tables and the chart of versus_xla.py's results."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any

import matplotlib.figure
from programs import PARTS
from workloads import WORKLOADS

Row = dict[str, Any]
Rows = dict[str, Row]
# In a mean, so that one weak spot of XLA's cannot carry it.
MAX_COUNTED_SPEED = 30
# thunkrt.jit with TF32 allowed and with its default options, and the plugin.
OURS = {"thunkrt": "thunkrt", "float32": "Without TF32", "plugin": "Plugin"}


def part(results: dict[str, Any], title: str) -> Rows:
    return {name: results["rows"][name] for name in PARTS[title] if name in results["rows"]}


def xla_best(row: Row) -> tuple[float, str]:
    return min((ms, label) for label, ms in row["ms"].items() if label not in (*OURS, "torch"))


def speed(row: Row, label: str = "thunkrt") -> float:
    return float(xla_best(row)[0] / row["ms"][label])


def means(rows: list[Row]) -> str:
    texts = [
        f"{title} {geometric_mean(min(speed(row, label), MAX_COUNTED_SPEED) for row in rows):.2f}"
        for label, title in OURS.items()
        if label in rows[0]["ms"]
    ]
    return (
        f"\nGeometric mean of the first {len(rows)}, each counted as at most {MAX_COUNTED_SPEED}: {'; '.join(texts)}.\n"
    )


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def times(rows: Rows, averaged: Iterable[str]) -> str:
    titles = {"torch": "PyTorch"} | dict(reversed(OURS.items()))
    sides = [label for label in titles if any(label in row["ms"] for row in rows.values())]
    lines = []
    for name, row in rows.items():
        ms = row["ms"]
        others = [f"{ms[label]:.3f}" if label in ms else "" for label in sides]
        best = "{:.3f} ({})".format(*xla_best(row))
        memory = [f"{row['scratch_bytes'][label] / 2**20:.1f}" for label in ("default", "thunkrt")]
        lines.append(
            [name, f"{ms['default']:.3f}", best, *others, f"{speed(row):.2f}", f"{row['difference']:.0e}", *memory]
        )
    header = ["Program", "XLA default", "XLA best", *(titles[label] for label in sides), "Speed", "Difference"]
    counted = [rows[name] for name in averaged]
    return table([*header, "Temporaries, MiB: XLA", "thunkrt"], lines) + (means(counted) if counted else "")


def costs(rows: Rows) -> str:
    firsts = [row["first_seconds"] for row in rows.values()]
    caches = {label: cache for label, cache in {"thunkrt": "cold", "warm": "warm"}.items() if label in firsts[0]}
    lines = []
    for name, row in rows.items():
        first = [f"{row['first_seconds'][label]:.2f}" for label in ("default", *caches)]
        extra = row["moving_ms"] - row["ms"]["thunkrt"]
        lines.append([name, *first, f"{1e3 * extra:+.0f} µs ({extra / row['ms']['thunkrt']:+.0%})"])
    speeds = [
        f"{geometric_mean(f['default'] / f[label] for f in firsts):.2f} {cache}" for label, cache in caches.items()
    ]
    header = ["Program", "First result, s: XLA", *caches.values(), "New addresses"]
    return table(header, lines) + f"\nSpeed to the first result, geometric mean: {', '.join(speeds)}.\n"


def tables(results: dict[str, Any]) -> str:
    sections = [f"{results['machine']}. Times are in ms; speed is XLA's best time over thunkrt's.\n"]
    if rows := part(results, "workloads"):
        sections += [times(rows, [name for name in rows if WORKLOADS[name][0] != "throughput"]), costs(rows)]
    for title in "applications", "methods", "others", "models", "networks", "cliffs":
        if rows := part(results, title):
            sections += [times(rows, rows), costs(rows)]
    sections += [times(rows, []) for title in ("sweep", "batches", "shapes") if (rows := part(results, title))]
    peers = {label for row in results["rows"].values() for label in row["ms"]} - {"torch"}
    failed = [f"{label} on {name}" for name, row in results["rows"].items() for label in sorted(peers - set(row["ms"]))]
    return "\n".join(sections + [f"XLA failed: {', '.join(failed)}.\n"] * bool(failed))


def draw(results: dict[str, Any], path: Path) -> None:
    rows = part(results, "applications") or results["rows"]
    figure = matplotlib.figure.Figure(figsize=(8, 1.2 + 0.3 * len(rows)), layout="constrained")
    axes = figure.subplots()
    bars = axes.barh(list(rows), [speed(row) - 1 for row in rows.values()], left=1, label="thunkrt")
    axes.bar_label(bars, [f"{speed(row):.2f}" for row in rows.values()], padding=3)
    if torch := {name: xla_best(row)[0] / row["ms"]["torch"] for name, row in rows.items() if "torch" in row["ms"]}:
        axes.scatter(list(torch.values()), list(torch), color="orange", zorder=2, label="PyTorch, captured by hand")
    axes.axvline(1, color="black", linewidth=1)
    axes.set_xscale("log", base=2)
    axes.xaxis.set_major_formatter("{x:g}")
    axes.margins(x=0.12, y=0.02)
    axes.invert_yaxis()
    axes.set(xlabel="Speed against XLA's best configuration", title=results["machine"])
    axes.legend(loc="lower right")
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})
