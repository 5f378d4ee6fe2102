"""The lines that jobs print for people."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from partitioners.units import format_size

if TYPE_CHECKING:
    from partitioners.compaction.result import CompactResult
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


def compact_summary(result: CompactResult) -> str:
    if not result.rewritten_files:
        lines = [f"Nothing to rewrite in {result.output}, which has {result.files_before:,} files."]
    else:
        verb, about = ("Would rewrite", "about ") if result.plan else ("Rewrote", "")
        lines = [
            f"{verb} {result.rewritten_files:,} of {result.files_before:,} files "
            f"({format_size(result.rewritten_bytes)} of {format_size(result.bytes_before)}) of {result.output} "
            f"into {about}{result.written_files:,}{'' if result.plan else f' {pace(result)}'}."
        ]
    for column, share in result.point_query_share.items():
        before, after = (f"{100 * share[when]:.3g}%" for when in ("before", "after"))
        change = f"{before} of {result.files_before:,} files before, and {after} of {result.files_after:,} after"
        lines.append(f"A query for one {column} reads {change if result.rewritten_files else f'{after} of them'}.")
    return "\n".join(lines)


def left_out(result: Result) -> list[str]:
    counts = {"rows that repeat a key": result.dropped_duplicates, "empty rows": result.skipped_empty_rows}
    return [f"Left out {count:,} {what}." for what, count in counts.items() if count]


def verdict_summary(result: Mapping[str, Any]) -> str:
    lines = [
        f"{'Valid' if result['valid'] else 'NOT VALID'}: {result['rows']:,} rows, "
        f"{result['duplicate_keys']:,} duplicate keys, checksum {result['checksum']}.",
        f"Checked: {'; '.join(result['checks'])}.",
    ]
    if not any(check.startswith("count") for check in result["checks"]):
        lines.append("Not checked: that these are the input's rows. Pass --input for that.")
    return "\n".join(lines)
