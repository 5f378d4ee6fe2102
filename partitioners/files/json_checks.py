"""Finds the line of JSON that is damaged or whose key is of another type, where Spark would give a string instead."""

import json
from collections.abc import Sequence
from functools import partial, reduce
from operator import or_

from pyspark.sql import DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.engine.planning import in_shares
from partitioners.errors import DataError
from partitioners.files.spark_reading import LINE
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
