"""Reads an .xml export, whose root is DSExport. It has the records of a .dsx."""

import re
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
    record = Record({"Identifier": element.get("Identifier", ""), "OLEType": element.get("Type", "")}, {})
    for child in element:
        if child.tag == "Collection":
            record.collections[child.get("Name", "")] = [_subrecord(each) for each in child]
        else:
            record.fields[child.get("Name", "")] = _value(child)
    return record


def _subrecord(element: Element) -> Fields:
    return {name: _value(child) for child in element if (name := child.get("Name", "")) in _KEPT}


def _value(element: Element) -> str:
    text = element.text or ""
    return _CHARACTER.sub(lambda found: chr(int(found[1], 16)), text) if "\\(" in text else text
