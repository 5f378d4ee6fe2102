"""The options that describe people's own files, for `sort`, `sample` and `teravalidate`."""

import argparse
from dataclasses import fields

from partitioners.cli import options
from partitioners.files.description import FORMATS, Description
from partitioners.formats.text.csv_dialect import QUOTINGS, parse_separator


def add_description(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("tables, text and records")
    options.add_keys(
        group,
        "a column, or fields or bytes from 1, with options: amount:number:desc, 2-3, 11-15:packed. Repeat it. "
        "For records, also DFSORT's 'SORT FIELDS=(1,10,CH,A)'",
    )
    group.add_argument(
        "--format", type=str.lower, choices=FORMATS, help="of the input (default: from the files' names and starts)"
    )
    group.add_argument(
        "--encoding", help="of text, such as utf-16 or windows-1252, which the output keeps (default: utf-8)"
    )
    group.add_argument(
        "--separator", "--delimiter", "-t", type=options.argument_type(parse_separator), help="of fields, or `tab`"
    )
    group.add_argument("--quoting", choices=QUOTINGS, help='in CSV, a quote inside quotes is "" or \\", or no quotes')
    group.add_argument(
        "--header-line", type=options.count, metavar="N", help="of CSV; 0 for none, to name columns 1, 2"
    )
    group.add_argument("--keep-empty-rows", action="store_true", help="keep CSV rows that hold only separators")
    group.add_argument("--decimal-mark", choices=(".", ","), metavar="MARK", help="in numbers: . or ,")
    group.add_argument("--date-format", metavar="FORMAT", help="of dates and timestamps, such as %%d/%%m/%%Y")
    group.add_argument(
        "--null-value", dest="null_values", action="append", default=[], metavar="TEXT", help="a key's text for null"
    )
    group.add_argument("--record-length", type=options.size, metavar="BYTES", help="of records of one width")
    group.add_argument("--rdw", action="store_true", help="records vary in length, and start with a descriptor word")
    group.add_argument("--pad-short-keys", action="store_true", help="with --rdw: as DFSORT's VLSHRT, pad with zeros")


def add_compression(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--compression",
        type=str.lower,
        choices=("snappy", "zstd", "gzip", "lz4", "none"),
        help="of Parquet and ORC output (default: snappy)",
    )


def describes_files(args: argparse.Namespace) -> bool:
    """Otherwise the files are TeraSort's records."""
    return any(options.is_given(getattr(args, field.name, None)) for field in fields(Description))
