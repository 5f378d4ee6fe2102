"""The flat records that .dsx and .xml exports share, and the design that they spell."""

from dataclasses import dataclass, field

from partitioners.datastage.exports.design import (
    Column,
    JobDesign,
    Parameter,
    Pin,
    StageDesign,
    damaged,
    job_kind,
    pin_ids,
)

Fields = dict[str, str]

# The readers keep only these fields of a subrecord. Most of an export is columns' other fields.
SUBRECORD_FIELDS = (
    *("Name", "Value", "Default", "ParamType"),
    *("SqlType", "Precision", "Scale", "Derivation", "KeyExpression"),
)
_ENCRYPTED = "1"
_REFERENCE = "2"
# ODBC's codes.
_NUMBER_TYPES = {
    "-6": "tinyint",
    "5": "smallint",
    "4": "integer",
    "-5": "bigint",
    "2": "numeric",
    "3": "decimal",
    "6": "float",
    "7": "real",
    "8": "double",
}


@dataclass(slots=True)
class Record:
    fields: Fields = field(default_factory=dict)
    collections: dict[str, list[Fields]] = field(default_factory=dict)

    def pairs(self, collection: str) -> Fields:
        return {each.get("Name", ""): each.get("Value", "") for each in self.collections.get(collection, ())}

    def parameters(self) -> list[Parameter]:
        return [
            Parameter(each.get("Name", ""), each.get("Default", ""), each.get("ParamType") == _ENCRYPTED)
            for each in self.collections.get("Parameters", ())
        ]


def job_from_records(name: str, place: str, records: list[Record]) -> JobDesign:
    by_id = {record.fields.get("Identifier", ""): record for record in records}
    if len(by_id) < len(records):
        raise damaged(place, f"two records of the job {name!r} have one identifier")
    if (root := by_id.get("ROOT")) is None:
        raise damaged(place, f"the job {name!r} has no ROOT record")
    job = JobDesign(name or root.fields.get("Name", ""), job_kind(root.fields.get("JobType")), place)
    if job.kind != "parallel":
        return job
    job.parameters, job.meta = root.parameters(), root.pairs("MetaBag")

    def pins(stage: Record, side: str) -> list[Pin]:
        ids = pin_ids(stage.fields.get(side, ""))
        if missing := [each for each in ids if each not in by_id]:
            raise damaged(place, f"the job {name!r} has no record for the pin {missing[0]!r}")
        return [_pin(each, by_id[each]) for each in ids]

    for record in records:
        fields = record.fields
        if "StageType" in fields or "InputPins" in fields or "OutputPins" in fields:
            stage = StageDesign(
                fields.get("Name", ""),
                fields.get("StageType") or fields.get("OLEType", "").replace("CContainer", "Container"),
                pins(record, "InputPins"),
                pins(record, "OutputPins"),
                record.pairs("Properties"),
                record.pairs("MetaBag"),
                bool(record.collections.get("StageVars")),
            )
            job.stages.append(stage)
    return job


def _pin(identifier: str, record: Record) -> Pin:
    fields = record.fields
    return Pin(
        identifier,
        fields.get("Name", ""),
        fields.get("Partner", "").rpartition("|")[2].strip(),
        fields.get("LinkType") == _REFERENCE,
        bool(fields.get("Constraint")),
        record.pairs("Properties"),
        record.pairs("MetaBag"),
        [_column(each) for each in record.collections.get("Columns", ())],
    )


def _column(fields: Fields) -> Column:
    get = fields.get
    kind = Column.type_name(_NUMBER_TYPES.get(get("SqlType", ""), ""), get("Precision", "0"), get("Scale", "0"))
    return Column(get("Name", ""), kind, get("Derivation", ""), get("KeyExpression", ""))
