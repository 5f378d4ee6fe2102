"""Finds a key's column in a DataFrame, and refuses keys that cannot work before any task runs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import count

from pyspark.errors import AnalysisException
from pyspark.sql import Column, DataFrame
from pyspark.sql import functions as F
from pyspark.sql import types as T

from partitioners.errors import DataError, UsageError
from partitioners.order.key_spec import EBCDIC_ORDER, Key, quote_name, split_name

HELPER = "__partitioners_"  # starts the name of every column that a step adds for its own use
POSITION = f"{HELPER}position"  # a tie-break that ends in a column with this prefix leaves no ties
# By default Spark cuts times in JSON to milliseconds.
EXACT_JSON_TIMES = {
    "timestampFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSSXXX",
    "timestampNTZFormat": "yyyy-MM-dd'T'HH:mm:ss.SSSSSS",
}

_HELPER_NUMBERS = count()
_STATED_TYPES: dict[str, T.DataType] = {
    "string": T.StringType(),
    "bytes": T.BinaryType(),
    "int": T.LongType(),
    "number": T.DoubleType(),
    "date": T.DateType(),
    "timestamp": T.TimestampType(),
}
_WIDENS: dict[str, tuple[type, ...]] = {
    "int": (T.IntegralType,),
    "number": (T.NumericType,),
    "timestamp": (T.DateType, T.TimestampType, T.TimestampNTZType),
}
_WITHOUT_EQUALITY = ("MapType", "VariantType", "GeometryType", "GeographyType")
# Spark's `translate` reads a NUL as "delete", and NUL keeps its place anyway.
_EBCDIC_CHANGES = {chr(code): chr(place) for code, place in EBCDIC_ORDER.items() if code != place}


@dataclass(frozen=True)
class KeyColumn:
    key: Key
    source: Column | str  # its value, or the name of the column that is
    kind: T.DataType
    sql: str | None = None  # `comparable` as SQL, where that is a name which Spark's parser leaves alone
    path: tuple[str, ...] = ()  # the column as the frame spells it and its fields, unless a qualifier names it

    @property
    def value(self) -> Column:
        """Of the key's stated type, if it has one."""
        return F.col(self.source) if isinstance(self.source, str) else self.source

    @property
    def name(self) -> str | None:
        """The column, if it is the key as it stands."""
        return self.path[0] if self.sql and len(self.path) == 1 else None

    @property
    def known(self) -> Key | None:
        """The key in the one spelling that facts use."""
        return replace(self.key, column=quote_name(*self.path)) if self.path else None

    @property
    def folded(self) -> Column:
        """Equal where the keys are equal."""
        return self.value if self.key.case_sensitive else F.lower(self.value)

    @property
    def comparable(self) -> Column:
        """Ascends where the key does."""
        if not self.key.ebcdic:
            return self.folded
        return F.translate(self.folded, "".join(_EBCDIC_CHANGES), "".join(_EBCDIC_CHANGES.values()))

    @property
    def order(self) -> Column:
        return directed(self.comparable, self.key)

    def named(self, name: str) -> KeyColumn:
        """The same key, once its value is the column `name`."""
        return KeyColumn(self.key, name, self.kind)


def helper() -> str:
    """A name that no column has."""
    return f"{HELPER}{next(_HELPER_NUMBERS)}"


def is_helper(name: str) -> bool:
    """Whether `helper` gave it."""
    return name.startswith(HELPER) and name.removeprefix(HELPER).isdigit()


def known_keys(columns: Sequence[KeyColumn]) -> tuple[Key, ...]:
    """All the keys as facts spell them, or none."""
    keys = tuple(column.known for column in columns if column.known)
    return keys if len(keys) == len(columns) else ()


def directed(column: Column, key: Key) -> Column:
    if key.descending:
        return column.desc_nulls_first() if key.nulls_first else column.desc()
    return column if key.nulls_first else column.asc_nulls_last()


def nested_types(kind: T.DataType) -> Iterator[T.DataType]:
    """The type and all those inside it."""
    yield kind
    if isinstance(kind, T.StructType):
        for field in kind:
            yield from nested_types(field.dataType)
    elif isinstance(kind, T.ArrayType):
        yield from nested_types(kind.elementType)
    elif isinstance(kind, T.UserDefinedType):
        yield from nested_types(kind.sqlType())


def collation_of(kind: T.DataType) -> str:
    """The collations within a type, or "" where all its strings compare as bytes."""
    names = [getattr(inner, "collation", None) or "UTF8_BINARY" for inner in nested_types(kind)]
    return "" if set(names) == {"UTF8_BINARY"} else " ".join(names)


def resolve(frame: DataFrame, keys: Sequence[Key], ordered: bool = False) -> list[KeyColumn]:
    """The keys' columns. They must be comparable for equality and, if `ordered`, for order."""
    if not keys:
        raise UsageError(f"On a DataFrame this step needs a key. Name one of: {_listed(frame)}.")
    return [_resolve(frame, key, ordered) for key in keys]


def common_keys(inputs: Sequence[Sequence[KeyColumn]]) -> tuple[Key, ...]:
    """The first input's keys, each with the stated type that makes its values hash alike on every input."""
    keys = []
    for columns in zip(*inputs, strict=True):
        key, kinds = columns[0].key, [column.kind for column in columns]
        if len({kind.simpleString() for kind in kinds}) > 1:
            fitting = [name for name, narrower in _WIDENS.items() if all(isinstance(kind, narrower) for kind in kinds)]
            if not fitting:
                listed = " and a ".join(dict.fromkeys(kind.simpleString() for kind in kinds))
                raise DataError(f"The key {key} is a {listed} on different inputs. Cast them to one type.")
            key = replace(key, type=fitting[0])
        keys.append(key)
    return tuple(keys)


def check_new_names(frame: DataFrame, *names: str) -> None:
    taken = {column.lower() for column in frame.columns}
    for name in names:
        if name.lower() in taken:
            raise DataError(f"There is a column {name!r} already. Drop or rename it, or name the new one otherwise.")
        taken.add(name.lower())


def failure(*parts: str | Column) -> Column:
    """Fails the task with a message made of text and of a row's values."""
    texts = [F.lit(part) if isinstance(part, str) else F.coalesce(part.cast("string"), F.lit("null")) for part in parts]
    return F.raise_error(F.concat(*texts))


def text_sql(text: str) -> str:
    """SQL for any text, whatever the parser is set to make of quotes, escapes and variables."""
    return f"CAST(X'{text.encode(errors='replace').hex()}' AS STRING)"


def failure_sql(*parts: str) -> str:
    """As `failure`, from SQL. It counts as nondeterministic, so no later filter is moved before it."""
    texts = ", ".join(f"coalesce(CAST({part} AS STRING), 'null')" for part in parts)
    return f"raise_error(concat({texts}, left('', spark_partition_id())))"


def _resolve(frame: DataFrame, key: Key, ordered: bool) -> KeyColumn:
    if not isinstance(key.column, str):
        raise UsageError(f"On a DataFrame a key is a column's name, not a function. Name one of: {_listed(frame)}.")
    kind = _type_of(frame, key.column)
    name = quote_name(*split_name(key.column))
    value: Column | str = name
    refused = (*_WITHOUT_EQUALITY, "CalendarIntervalType") if ordered else _WITHOUT_EQUALITY
    if any(type(inner).__name__ in refused for inner in nested_types(kind)):
        raise DataError(
            f"The key {key} is a {kind.simpleString()}, whose values Spark cannot {'order' if ordered else 'compare'}. "
            "Add a column of the part that matters, and use that."
        )
    if key.type is not None:
        value, kind = _as_stated(F.col(name), kind, key)
    if (key.ebcdic or not key.case_sensitive) and not isinstance(kind, T.StringType):
        raise DataError(
            f"The key {key} is a {kind.simpleString()}, but case and EBCDIC are for strings. Leave them out."
        )
    if key.ebcdic and collation_of(kind):
        raise DataError(f"The key {key} has a collation, which is an order of its own. Use that or EBCDIC, not both.")
    is_bare = key.type is None and key.case_sensitive and not key.ebcdic and "${" not in name
    first, *fields = split_name(key.column)
    alike = [column for column in frame.columns if column == first] or [
        column for column in frame.columns if column.lower() == first.lower()
    ]
    return KeyColumn(key, value, kind, name if is_bare else None, (alike[0], *fields) if len(alike) == 1 else ())


def _type_of(frame: DataFrame, name: str) -> T.DataType:
    parts = split_name(name)
    alike = [field for field in frame.schema if field.name.lower() == parts[0].lower()]
    if len(alike) == 1 and [alike[0].name] == parts:
        return alike[0].dataType
    # Fields, qualifiers and letter case are Spark's to settle.
    try:
        return frame.select(F.col(quote_name(*parts))).schema[0].dataType
    except AnalysisException as error:
        problem = "fits several columns" if "AMBIGUOUS" in str(error).partition("]")[0] else "names no column"
        raise DataError(f"The key {name!r} {problem}. The columns are: {_listed(frame)}.") from None


def _as_stated(value: Column, kind: T.DataType, key: Key) -> tuple[Column, T.DataType]:
    stated = _STATED_TYPES.get(str(key.type))
    if stated is None:
        raise UsageError(
            f"The type of the key {key} is for fixed-width records. Use one of: {', '.join(_STATED_TYPES)}."
        )
    if kind == stated:
        return value, kind
    if isinstance(kind, T.StringType) and not isinstance(stated, (T.StringType, T.BinaryType)):
        return _parsed(F.trim(value), key), stated
    if not isinstance(kind, _WIDENS.get(str(key.type), T.StringType)):
        raise DataError(
            f"The key {key} is a {kind.simpleString()}. Leave out its stated type, or cast the column first."
        )
    return value.cast(stated), stated


def _parsed(text: Column, key: Key) -> Column:
    """A blank is null. Anything else that is not of the type fails the task, where Spark's cast might give null."""
    patterns = {
        "int": r"[+-]?(0*[0-9]{1,19})",
        "number": r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|(?i:nan|[+-]?inf(inity)?)",
        "date": r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}",
        "timestamp": r"[0-9]{4}-[0-9]{1,2}-[0-9]{1,2}([T ].*)?",
    }
    examples = {"int": "-12", "number": "-1234.5", "date": "2024-01-31", "timestamp": "2024-01-31 23:59:00"}
    kind = str(key.type)
    parsed = F.when(text.rlike(rf"^(?:{patterns[kind]})\z"), text.cast(_STATED_TYPES[kind]))
    refusal = failure(f"The key {key} has the value '", text, f"'. Write it like {examples[kind]}, or state no type.")
    return F.when(text != "", F.coalesce(parsed, refusal))


def _listed(frame: DataFrame) -> str:
    names = [name for name in frame.columns if not name.startswith(HELPER)]
    return ", ".join(name if name.isidentifier() else quote_name(name) for name in names)
