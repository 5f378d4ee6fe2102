"""The lines that jobs print for people."""

from collections.abc import Mapping
from typing import Any

from partitioners.units import format_size


def pace(nbytes: int, seconds: float) -> str:
    return f"in {seconds:.1f} s ({nbytes / 1e6 / seconds:,.0f} MB/s)"


def balance_line(result: Mapping[str, Any]) -> str:
    if result["partitions"] == 1:
        return "1 partition."
    return f"{result['partitions']:,} partitions; the largest has {result['largest_over_mean']:.2f} times the mean."


def sort_summary(result: Mapping[str, Any], seconds: float) -> str:
    size = format_size(result["bytes"])
    lines = [f"Sorted {result['rows']:,} rows ({size}) into {result['output']} {pace(result['bytes'], seconds)}."]
    lines.append(balance_line(result))
    if result.get("dropped_duplicates"):
        lines.append(f"Left out {result['dropped_duplicates']:,} rows that repeat a key.")
    if result.get("skipped_empty_rows"):
        lines.append(f"Left out {result['skipped_empty_rows']:,} empty rows.")
    return "\n".join(lines)


def verdict_summary(result: Mapping[str, Any]) -> str:
    lines = [
        f"{'Valid' if result['valid'] else 'NOT VALID'}: {result['rows']:,} rows, "
        f"{result['duplicate_keys']:,} duplicate keys, checksum {result['checksum']}.",
        f"Checked: {'; '.join(result['checks'])}.",
    ]
    if not any("checksum" in check for check in result["checks"]):
        lines.append("Not checked: that these are the input's rows. Pass --input for that.")
    return "\n".join(lines)
