"""Finds the file or line whose key is missing or of another type, where Spark would give nulls or strings instead."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial, reduce
from operator import or_

import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.engine.planning import in_shares
from partitioners.errors import DataError
from partitioners.files.spark_reading import LINE
from partitioners.formats.columnar.conforming import plain_schema
from partitioners.formats.columnar.orc_file import open_orc
from partitioners.formats.columnar.parquet_footer import read_footer
from partitioners.formats.columnar.parquet_schema import describe
from partitioners.formats.partition_folders import folder_values
from partitioners.formats.spark_rules import NeedsSpark
from partitioners.formats.table_schema import check_same_type, find_key
from partitioners.formats.text.lines import LinesFormat
from partitioners.order.key_spec import Key, quote_name, split_name
from partitioners.spark.file_system import JvmStorage
from partitioners.spark.runner import SparkRunner
from partitioners.storage.listing import InputFile
from partitioners.units import MIB

# How a JSON value that is no string starts, and a type that Spark reads it as but no string.
_NOT_STRINGS = {
    "^-?[0-9]": T.DoubleType(),
    "^(true|false)$": T.BooleanType(),
    r"^\[": T.ArrayType(T.StringType()),
    r"^\{": T.MapType(T.StringType(), T.StringType()),
}


def check_key_types(files: Sequence[InputFile], keys: Sequence[Key], kind: str) -> None:
    """For Parquet and ORC. It reads every footer, as Spark is about to."""
    files = [file for file in files if file.size]
    in_folders = {name.lower() for name in folder_values(files[0])}
    stored = [key for key in keys if split_name(str(key.column))[0].lower() not in in_folders]

    def types_in(file: InputFile) -> list[pa.DataType] | None:
        with suppress(NeedsSpark):
            schema = _orc_schema(file) if kind == "orc" else plain_schema(describe(read_footer(file).head.elements))
            return [find_key(schema, key, file)[1] for key in stored] if len(schema) else None
        return None

    with ThreadPoolExecutor(8) as threads:
        found = [(file, types) for file, types in zip(files, threads.map(types_in, files), strict=True) if types]
    for file, types in found[1:]:
        for key, kind_here, usual in zip(stored, types, found[0][1], strict=True):
            # Spark merges the fields of structs.
            if not pa.types.is_nested(usual):
                check_same_type(key, kind_here, file, usual, found[0][0])


def check_json_keys(runner: SparkRunner, frame: DataFrame, files: Sequence[InputFile], keys: Sequence[Key]) -> None:
    """Spark reads a field that is a number here and a string there as a string, so that 10 would sort before 9."""
    paths = [_string_path(frame.schema, key) for key in keys if key.type is None]
    clashes = []
    for path in filter(None, paths) if LINE in frame.columns else ():
        for start, kind in _NOT_STRINGS.items():
            schema = reduce(lambda inner, name: T.StructType([T.StructField(name, inner)]), reversed(path), kind)
            value = reduce(lambda outer, name: outer[name], path, F.from_json(LINE, schema))  # type: ignore[arg-type]
            clashes.append(F.col(quote_name(*path)).rlike(start) & value.isNotNull())
    if clashes and not runner.watch("check keys", frame.where(reduce(or_, clashes)).isEmpty):
        refuse_bad_json(runner, files, list(filter(None, paths)))
        raise DataError("A key is a string in some rows and not in others. State its type, as in id:number.")


def refuse_bad_json(runner: SparkRunner, files: Sequence[InputFile], string_paths: Sequence[Sequence[str]]) -> None:
    """Raises for the first line that is no JSON object, or has something else than a string at one of the paths."""
    if not isinstance(files[0].location.storage, JvmStorage):
        shares = in_shares(files, 4 * runner.resources.slots)
        faults = runner.map("find the line", partial(_first_fault, string_paths), shares, needs=[files[0].location])
        if any(faults):
            raise DataError(next(filter(None, faults))) from None


def _orc_schema(file: InputFile) -> pa.Schema:
    with open_orc(file) as reader:
        return reader.schema


def _string_path(schema: T.StructType, key: Key) -> list[str] | None:
    """The key's names as the data spells them, if Spark takes it for a string."""
    path, kind = [], schema
    for part in split_name(str(key.column)):
        fields = sorted(getattr(kind, "fields", ()), key=lambda field: field.name != part)
        field = next((field for field in fields if field.name.lower() == part.lower()), None)
        if field is None:
            return None
        path.append(field.name)
        kind = field.dataType
    return path if isinstance(kind, T.StringType) else None


def _first_fault(string_paths: Sequence[Sequence[str]], files: Sequence[InputFile]) -> str | None:
    form = LinesFormat(files)
    for file in files:
        batches = (batch for piece in form.pieces(file, max(1, file.size)) for batch in form.read(piece, MIB))
        for number, line in enumerate((line for batch in batches for line in batch.rows[0].to_pylist()), 1):
            if line.strip() and (fault := _fault(line, string_paths)):
                return f"{file}: line {number} {fault}."
    return None


def _fault(line: bytes, string_paths: Sequence[Sequence[str]]) -> str | None:
    try:
        row = json.loads(line)
    except (ValueError, RecursionError) as error:
        return f"is not JSON ({getattr(error, 'msg', error)}). Each line must hold one whole object"
    if not isinstance(row, dict):
        return "is not a JSON object. Each line must hold one"
    for path in string_paths:
        value = reduce(lambda outer, name: outer.get(name) if isinstance(outer, dict) else None, path, row)  # type: ignore[arg-type,return-value]
        if value is not None and not isinstance(value, str):
            name = ".".join(path)
            return (
                f"has {json.dumps(value)[:60]} for the key {name}, which has another type in other lines. "
                f"Correct it, or state a type: --key {name}:number or --key {name}:string"
            )
    return None
