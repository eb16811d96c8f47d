"""Writes speed.json, speed.md and speed.svg."""

import dataclasses
import importlib.util
import json
import os
from pathlib import Path

import torch

from suites.measuring import Comparison, Rate

COLUMNS = ("Work", "gpufeed", "Best peer", "Its rate", "Ratio", "Others", "Notes")


def figure(value: float) -> str:
    """To three digits."""
    return f"{float(f'{value:.3g}'):,.12g}"


def with_spread(rate: Rate) -> str:
    return f"{figure(rate.median)} ({figure(min(rate.runs))} to {figure(max(rate.runs))})"


def table_row(comparison: Comparison) -> list[str]:
    ranked = sorted(comparison.peers.items(), key=lambda peer: -peer[1].median)
    against = ["", "", ""]
    if ranked:
        name, best = ranked[0]
        against = [name, with_spread(best), figure(comparison.ours.median / best.median)]
    others = [*ranked[1:], *comparison.others.items()]
    return [
        f"{comparison.work} ({comparison.unit})",
        with_spread(comparison.ours),
        *against,
        "; ".join(f"{name}: {figure(rate.median)}" for name, rate in others),
        "; ".join(f"{key}: {value}" for key, value in comparison.ours.notes.items()),
    ]


def describe_machine(device: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "")
    cores = f"{len(os.sched_getaffinity(0))} cores of {model}"
    return f"{torch.cuda.get_device_name()}, {cores}" if device == "cuda" else cores


class Report:
    def __init__(self, folder: Path, device: str) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.machine = describe_machine(device)
        self.comparisons: list[Comparison] = []

    def add(self, comparison: Comparison) -> None:
        """Saves at once, so that an interrupted run keeps what it has."""
        self.comparisons.append(comparison)
        print(" | ".join(table_row(comparison)), flush=True)

        results = [dataclasses.asdict(comparison) for comparison in self.comparisons]
        text = json.dumps({"machine": self.machine, "comparisons": results}, indent=2)
        (self.folder / "speed.json").write_text(text + "\n")

        rows = [COLUMNS, ["---"] * len(COLUMNS), *map(table_row, self.comparisons)]
        lines = [f"{self.machine}. Medians, with the least and the most.", ""]
        lines += [f"| {' | '.join(row)} |" for row in rows]
        (self.folder / "speed.md").write_text("\n".join(lines) + "\n")

    def draw(self) -> None:
        if not importlib.util.find_spec("matplotlib"):
            print("There is no chart, because Matplotlib is not installed.")
            return
        from matplotlib import rc_context
        from matplotlib.figure import Figure

        panels = [{"gpufeed": each.ours, **each.peers, **each.others} for each in self.comparisons]
        heights = [max(map(len, panels[row : row + 2])) + 1 for row in range(0, len(panels), 2)]
        chart = Figure((11, 0.6 + 0.24 * sum(heights)), layout="constrained")
        chart.suptitle(self.machine, fontsize=9)
        grid = chart.add_gridspec(len(heights), 2, height_ratios=heights)
        for number, (comparison, panel) in enumerate(zip(self.comparisons, panels, strict=True)):
            axes = chart.add_subplot(grid[number])
            medians = [rate.median for rate in panel.values()]
            colours = ["#1a7f5a"] + ["#9aa0a6"] * (len(panel) - 1)
            bars = axes.barh(list(panel), medians, color=colours)
            axes.bar_label(bars, list(map(figure, medians)), padding=3, fontsize=8)
            axes.set_title(f"{comparison.work} ({comparison.unit})", loc="left", fontsize=9)
            axes.set(xticks=[], xlim=(0, 1.15 * max(medians)), frame_on=False)
            axes.tick_params(length=0, labelsize=8)
            axes.set_ylim(heights[number // 2] - 1.5, -0.5)
        with rc_context({"svg.fonttype": "none"}):
            chart.savefig(self.folder / "speed.svg", metadata={"Date": None})
