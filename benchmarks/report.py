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
OURS = ("thunkrt", "float32", "plugin")


def part(results: dict[str, Any], title: str) -> Rows:
    return {name: results["rows"][name] for name in PARTS[title] if name in results["rows"]}


def xla_best(row: Row) -> tuple[float, str]:
    return min((ms, label) for label, ms in row["ms"].items() if label not in (*OURS, "torch"))


def speed(row: Row, label: str = "thunkrt") -> float:
    return float(xla_best(row)[0] / row["ms"][label])


def means(rows: list[Row]) -> str:
    ours, float32, plugin = (
        geometric_mean(min(speed(row, label), MAX_COUNTED_SPEED) for row in rows) for label in OURS
    )
    return (
        f"\nGeometric mean of the first {len(rows)}, each counted as at most {MAX_COUNTED_SPEED}: {ours:.2f}; "
        f"without TF32 {float32:.2f}; the plugin {plugin:.2f}.\n"
    )


def table(header: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    return "".join(f"| {' | '.join(line)} |\n" for line in [header, ["---"] * len(header), *lines])


def times(rows: Rows, averaged: Iterable[str]) -> str:
    has_torch = any("torch" in row["ms"] for row in rows.values())
    lines = []
    for name, row in rows.items():
        ms = row["ms"]
        torch = [f"{ms['torch']:.3f}" if "torch" in ms else ""] * has_torch
        best = "{:.3f} ({})".format(*xla_best(row))
        ours = [f"{ms[label]:.3f}" for label in reversed(OURS)]
        lines.append(
            [name, f"{ms['default']:.3f}", best, *torch, *ours, f"{speed(row):.2f}", f"{row['difference']:.0e}"]
        )
    peers = ["XLA default", "XLA best", *["PyTorch"] * has_torch]
    header = ["Program", *peers, "Plugin", "Without TF32", "thunkrt", "Speed", "Difference"]
    counted = [rows[name] for name in averaged]
    return table(header, lines) + (means(counted) if counted else "")


def costs(rows: Rows) -> str:
    header = ["Program", "First result, s: XLA", "cold", "warm", "Memory, MiB: XLA", "thunkrt", "New addresses"]
    lines = []
    for name, row in rows.items():
        first = [f"{row['first_seconds'][label]:.2f}" for label in ("default", "thunkrt", "warm")]
        memory = [f"{row['peak_bytes'][label] / 2**20:.1f}" for label in ("default", "thunkrt")]
        extra = row["moving_ms"] - row["ms"]["thunkrt"]
        lines.append([name, *first, *memory, f"{1e3 * extra:+.0f} µs ({extra / row['ms']['thunkrt']:+.0%})"])
    firsts = [row["first_seconds"] for row in rows.values()]
    cold, warm = (geometric_mean(f["default"] / f[label] for f in firsts) for label in ("thunkrt", "warm"))
    return table(header, lines) + f"\nSpeed to the first result, geometric mean: {cold:.2f} cold, {warm:.2f} warm.\n"


def tables(results: dict[str, Any]) -> str:
    sections = [f"{results['machine']}. Times are in ms; speed is XLA's best time over thunkrt's.\n"]
    if rows := part(results, "workloads"):
        sections += [times(rows, [name for name in rows if WORKLOADS[name][0] != "throughput"]), costs(rows)]
    for title in "applications", "methods", "others", "cliffs":
        if rows := part(results, title):
            sections += [times(rows, rows), costs(rows)]
    sections += [times(rows, []) for title in ("sweep", "batches") if (rows := part(results, title))]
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
