"""tir's speed as ratios to the peers, in a table and in a chart."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from peers import Result

Ratios = dict[str, dict[str, float]]
"""By column, then by workload. Above 1, tir is ahead."""

# It packs its weights before the timing, which no other entry may do.
UNEQUAL_PEERS = {"ort_const"}
MEAN = "geometric mean"


def ratios(results: list[Result]) -> Ratios:
    """Each of tir's entries against what it should be compared with."""
    table: Ratios = {}
    for workload in dict.fromkeys(result.workload for result in results):
        rows = {result.peer: result for result in results if result.workload == workload}
        others = [r for p, r in rows.items() if not p.startswith("tir") and p not in UNEQUAL_PEERS]
        best = min(others, key=lambda result: result.best, default=None)
        bases = {"tir_import": rows.get("tvm"), "tir_symbolic": rows.get("tir")}
        for name, row in rows.items():
            if name.startswith("tir") and (base := bases.get(name, best)):
                column = f"{name}/{base.peer if name in bases else 'best'}"
                table.setdefault(column, {})[workload] = base.best / row.best
        for name in ("tir", "tir_auto"):
            if name in rows and "tvm" in rows:
                sooner = rows["tvm"].seconds_to_code / rows[name].seconds_to_code
                table.setdefault(f"{name} sooner", {})[workload] = sooner
    return {name: cells | {MEAN: geometric_mean(cells.values())} for name, cells in table.items()}


def format_table(table: Ratios) -> str:
    """The ratios as Markdown."""
    workloads = dict.fromkeys(workload for cells in table.values() for workload in cells)
    lines = [[f"{'workload':<14}", *table], ["-" * 14, *("-" * len(name) for name in table)]]
    for workload in workloads:
        cells = (f"{cells[workload]:.2f}".rjust(len(name)) for name, cells in table.items())
        lines.append([f"{workload:<14}", *cells])
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def draw_chart(table: Ratios, title: str, path: Path) -> None:
    """Saves a bar chart of the ratios to the best peer."""
    import matplotlib.pyplot as plt

    labels = {
        "tir/best": "hand schedule",
        "tir_auto/best": "no schedule",
        "tir_tuned/best": "tuned",
    }
    series = {label: table[name] for name, label in labels.items() if name in table}
    plt.rcParams["svg.fonttype"] = "none"
    figure, axes = plt.subplots(figsize=(9, 4), layout="constrained")
    width = 0.8 / len(series)
    for position, (label, cells) in enumerate(series.items()):
        offset = (position + 0.5) * width - 0.4
        axes.bar([at + offset for at in range(len(cells))], [*cells.values()], width, label=label)
        axes.set_xticks(range(len(cells)), [*cells], rotation=30, ha="right")
    axes.axhline(1.0, color="black", linewidth=0.8)
    axes.set(title=title, ylabel="speed, where the best peer is 1")
    axes.legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})
