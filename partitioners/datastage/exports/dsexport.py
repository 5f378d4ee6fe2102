"""Reads an .xml export, whose root is DSExport. It has the records of a .dsx."""

import re
from functools import lru_cache
from xml.etree.ElementTree import Element

from partitioners.datastage.exports.design import Designs
from partitioners.datastage.exports.records import SUBRECORD_FIELDS, Fields, Record, job_from_records
from partitioners.datastage.exports.safe_xml import root_and_children
from partitioners.errors import DataError

# A backslash is not doubled here, so only this escape remains.
_CHARACTER = re.compile(r"\\\(([0-9A-Fa-f]{1,4})\)")
_KEPT = frozenset(SUBRECORD_FIELDS)


def read_dsexport(text: str, path: str, designs: Designs) -> None:
    elements = root_and_children(text, path)
    if (root := next(elements)).tag != "DSExport":
        raise DataError(
            f"{path} is XML whose root is {root.tag[:40]!r}, not DSExport. "
            "Export the job from the Designer as .dsx or .xml, or with istool as .isx."
        )
    for element in elements:
        if element.tag == "Job":
            name, records = element.get("Identifier", ""), [_record(each) for each in element.findall("Record")]
            designs.jobs.append(job_from_records(name, f"{path}, job {name!r}", records))
        elif element.tag == "ParameterSets":
            for each in element.iter("Record"):
                designs.add_set(each.get("Identifier", ""), _record(each).parameters())


def _record(element: Element) -> Record:
    """A call for each value would take a tenth of the time, so only one with an escape makes it."""
    fields, collections = {"Identifier": element.get("Identifier", ""), "OLEType": element.get("Type", "")}, {}
    for child in element:
        if child.tag != "Collection":
            fields[child.get("Name", "")] = _unescaped(text) if "\\" in (text := child.text or "") else text
            continue
        subrecords: list[Fields] = []
        collections[child.get("Name", "")] = subrecords
        for subrecord in child:
            subrecords.append(kept := {})
            for each in subrecord:
                if (name := each.get("Name")) in _KEPT:
                    kept[name] = _unescaped(text) if "\\" in (text := each.text or "") else text
    return Record(fields, collections)


@lru_cache(4096)
def _unescaped(text: str) -> str:
    return _CHARACTER.sub(lambda found: chr(int(found[1], 16)), text)
