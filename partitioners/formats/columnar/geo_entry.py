"""GeoParquet's footer entry, whose bounds and kinds of shapes describe one file's rows."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from partitioners.errors import DataError

GEO = b"geo"

_SHAPES = ("Point", "LineString", "Polygon", "MultiPoint", "MultiLineString", "MultiPolygon", "GeometryCollection")
_DIMENSIONS = ("", " Z", " M", " ZM")


class Shapes(pa.ExtensionType):
    """Arrow's writer works out the bounds of a column of this type."""

    def __init__(self) -> None:
        super().__init__(pa.binary(), "geoarrow.wkb")

    def __arrow_ext_serialize__(self) -> bytes:
        return b"{}"

    @classmethod
    def __arrow_ext_deserialize__(cls, storage_type: pa.DataType, serialized: bytes) -> Shapes:
        return cls()


def merge_geo(files: Sequence[tuple[object, bytes]]) -> dict[str, Any]:
    """`files` has each entry with a file that has it. Raises one of `errors.DAMAGE` if they are not GeoParquet's."""
    merged: dict[str, Any] = json.loads(files[0][1]) | {"columns": {}}
    origins: dict[str, object] = {}
    for file, entry in files:
        for name, column in json.loads(entry)["columns"].items():
            known = merged["columns"].setdefault(name, column)
            other = origins.setdefault(name, file)
            for part, usual in {"encoding": None, "crs": "default", "edges": "planar", "epoch": None}.items():
                if _identity(known.get(part, usual)) != _identity(column.get(part, usual)):
                    raise DataError(
                        f"The geometry column {name} has another {part} in {file} than in {other}, so their shapes "
                        "cannot share a file. Convert one of them, or move it out of the input."
                    )
            shapes = [each.get("geometry_types") for each in (known, column)]
            kept = {
                part: value for part, value in known.items() if part in ("crs", "bbox") or column.get(part) == value
            }
            merged["columns"][name] = kept | {"geometry_types": sorted({*shapes[0], *shapes[1]}) if all(shapes) else []}
    return merged


def measured_columns(geo: Mapping[str, Any]) -> list[str]:
    """Those whose bounds Arrow can work out."""
    columns = geo["columns"].items()
    return [name for name, each in columns if each.get("encoding") == "WKB" and each.get("edges", "planar") == "planar"]


def geo_entry(geo: Mapping[str, Any], statistics: Mapping[str, Sequence[pq.GeoStatistics | None]]) -> bytes:
    """`statistics` has, for each measured column, those of every row group."""
    columns = {}
    for name, column in geo["columns"].items():
        columns[name] = {part: value for part, value in column.items() if part != "bbox"}
        groups = [group for group in statistics.get(name, ()) if group is not None]
        if not groups or len(groups) < len(statistics[name]):
            continue
        if column["geometry_types"] and (codes := {code for each in groups for code in each.geospatial_types or ()}):
            columns[name]["geometry_types"] = [_SHAPES[n % 1000 - 1] + _DIMENSIONS[n // 1000] for n in sorted(codes)]
        axes = "xyz" if len(column.get("bbox") or ()) == 6 else "xy"
        ends = [(pick, f"{axis}{pick.__name__}") for pick in (min, max) for axis in axes]
        values = [(pick, [value for each in groups if (value := getattr(each, end)) is not None]) for pick, end in ends]
        if "bbox" in column and all(found for _, found in values):
            columns[name]["bbox"] = [pick(found) for pick, found in values]
    return json.dumps({**geo, "columns": columns}).encode()


def _identity(part: Any) -> Any:
    """Versions of PROJ spell one system of coordinates in different ways, but keep its id."""
    known_as = part.get("id", part) if isinstance(part, dict) else part
    return "default" if known_as == {"authority": "OGC", "code": "CRS84"} else known_as
