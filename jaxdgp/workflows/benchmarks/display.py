"""Benchmark rows as text for a terminal."""

from collections.abc import Sequence

from jaxdgp.timing import Row

# Each column's heading, and the unit that its values are divided by.
_COLUMNS = {
    "step_ms": ("step ms", 1),
    "torch_step_ms": ("PyTorch ms", 1),
    "seconds": ("seconds", 1),
    "torch_seconds": ("rival s", 1),
    "speed": ("speed", 1),
    "over_training": ("over training", 1),
    "examples_per_second": ("examples/s", 1),
    "flops_per_second": ("GFLOP/s", 1e9),
    "peak_flops_per_second": ("peak", 1e9),
    "program_memory_bytes": ("MB", 1e6),
    "memory_growth_bytes": ("growth MB", 1e6),
    "compile_seconds": ("compile s", 1),
}
_WITH_RANGE = ("step_ms", "seconds", "speed", "over_training")


def machine_line(result: Row) -> str:
    return (
        f"{result['device_count']} x {result['device']}, {result['cpu_cores']} cores, "
        f"jax {result['jax']}. Medians of {result['repeats']} repeats, with their range."
    )


def memory_line(result: Row) -> str:
    holder = "the process" if result["backend"] == "cpu" else "the fullest device"
    return f"Peak memory of {holder}: {_number(result['peak_memory_bytes'] / 1e6)} MB."


def table(rows: Sequence[Row]) -> str:
    """The rows in aligned columns, and under them why any were skipped."""
    timed = [row for row in rows if "skipped" not in row]
    keys = [key for key in _COLUMNS if any(key in row for row in timed)]
    cells = [["", *(_COLUMNS[key][0] for key in keys)]]
    cells += [[row["case"], *(_cell(row, key) for key in keys)] for row in timed]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    lines = [
        "  ".join([name.ljust(widths[0]), *map(str.rjust, values, widths[1:])]).rstrip()
        for name, *values in cells
    ]
    skipped = [f"{row['case']} is skipped: {row['skipped']}" for row in rows if "skipped" in row]
    return "\n".join(lines + skipped)


def _cell(row: Row, key: str) -> str:
    if key not in row:
        return ""
    text = _number(row[key] / _COLUMNS[key][1])
    if key in _WITH_RANGE:
        text += f" ({_number(row[f'{key}_min'])}-{_number(row[f'{key}_max'])})"
    return text


def _number(value: float) -> str:
    return f"{value:,.0f}" if value >= 99.95 else f"{value:#.3g}"
