"""The table of time and memory."""

from __future__ import annotations

import pandas as pd

from .model import Cell, Table, make_cost_cell, make_size_cells


def select_valid_measurements(profile: pd.DataFrame) -> pd.DataFrame:
    """Return the rows of `profile` that were measured without CPU contention."""
    return profile[(profile["status"] == "ok") & ~profile["contended"]]


def _list_notes(profile: pd.DataFrame, smallest_size: tuple[int, int]) -> list[str]:
    thread_counts = select_valid_measurements(profile).groupby("hardware")["threads"].max()
    notes = [f"{hardware}, up to {count:.0f} threads." for hardware, count in thread_counts.items()]
    height, width = smallest_size
    notes.append(f"The first call and GFLOP are at {width}x{height}. jointbench {profile['version'].iloc[0]}.")
    for row in profile[(profile["status"] != "ok") | profile["contended"]].itertuples():
        reason = "other processes were using the CPU" if row.contended else row.reason
        notes.append(f"{row.method} has no time at {row.width}x{row.height}: {reason}.")
    return notes


def _add_device_columns(table: Table, profile: pd.DataFrame) -> None:
    """Append the times of tensors that stay on a GPU, if `profile`, which has one size, has any."""
    measurements = select_valid_measurements(profile).set_index("method")
    for column, name in (("resident_seconds", "on device, ms"), ("batch_seconds", "batched, ms per frame")):
        if column in measurements and measurements[column].notna().any():
            table.header.append(name)
            milliseconds = measurements[column].astype(float) * 1e3
            for row in table.rows:
                row.append(make_cost_cell(milliseconds.get(row[0].text, float("nan"))))


def build_profile_table(profile: pd.DataFrame) -> Table:
    """Return one row per method of a frame from `jointbench.profile`, fastest first, without contended times."""
    sizes = sorted(set(zip(profile["height"], profile["width"], strict=True)), key=lambda size: size[0] * size[1])
    size_names = [f"{width}x{height} {unit}" for unit in ("ms", "MB") for height, width in sizes]
    table = Table(
        title=f"Time and memory, x{profile['scale'].iloc[0]}",
        header=["method", *size_names, "first call, ms", "M parameters", "GFLOP"],
        notes=_list_notes(profile, sizes[0]),
    )
    for method, method_rows in profile.groupby("method", sort=False):
        by_size = method_rows.set_index(["height", "width"]).reindex(sizes)
        times = by_size[["seconds", "first_call_seconds"]].mask(by_size["contended"].eq(True), axis=0) * 1e3
        costs = [*times["seconds"], *by_size["peak_bytes"] / 1e6, times["first_call_seconds"].iloc[0]]
        size_cells = make_size_cells(*by_size[["parameters", "flops"]].astype(float).iloc[0])
        table.rows.append([Cell(method), *map(make_cost_cell, costs), *size_cells])
    _add_device_columns(table, profile[(profile[["height", "width"]] == list(sizes[0])).all(axis=1)])
    table.rows.sort(key=lambda row: (pd.isna(row[1].value), row[1].value))
    return table
