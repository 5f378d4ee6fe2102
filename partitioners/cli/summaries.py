"""The lines that jobs print for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from partitioners.units import format_size

if TYPE_CHECKING:
    from partitioners.files.result import Result


def pace(result: Result) -> str:
    megabytes = (result.bytes or 0) / 1e6
    return f"in {result.seconds:.1f} s" + (f" ({megabytes / result.seconds:,.0f} MB/s)" if megabytes >= 10 else "")


def balance_line(result: Mapping[str, Any]) -> str:
    if result["partitions"] == 1:
        return "1 partition."
    return f"{result['partitions']:,} partitions; the largest has {result['largest_over_mean']:.2f} times the mean."


def sort_summary(result: Result) -> str:
    done = f"Sorted {result.rows:,} rows ({format_size(result.bytes or 0)}) into {result.output} {pace(result)}."
    return "\n".join([done, balance_line(result.as_dict()), *left_out(result)])


def left_out(result: Result) -> list[str]:
    counts = {"rows that repeat a key": result.dropped_duplicates, "empty rows": result.skipped_empty_rows}
    return [f"Left out {count:,} {what}." for what, count in counts.items() if count]


def verdict_summary(result: Mapping[str, Any]) -> str:
    lines = [
        f"{'Valid' if result['valid'] else 'NOT VALID'}: {result['rows']:,} rows, "
        f"{result['duplicate_keys']:,} duplicate keys, checksum {result['checksum']}.",
        f"Checked: {'; '.join(result['checks'])}.",
    ]
    if not any("checksum" in check for check in result["checks"]):
        lines.append("Not checked: that these are the input's rows. Pass --input for that.")
    return "\n".join(lines)
