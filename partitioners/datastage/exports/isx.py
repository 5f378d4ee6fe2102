"""Reads an .isx export: a zip that holds each job and parameter set as XMI."""

import zipfile
import zlib
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import BinaryIO
from xml.etree.ElementTree import Element

from partitioners.datastage.exports.design import (
    Column,
    Designs,
    JobDesign,
    Parameter,
    Pin,
    StageDesign,
    damaged,
    pin_ids,
    unescape,
)
from partitioners.datastage.exports.safe_xml import root_and_children
from partitioners.errors import DataError
from partitioners.units import MIB, format_size

MOST_MEMBER_NBYTES = 128 * MIB
MOST_UNPACKED_NBYTES = 2048 * MIB
_MOST_TAGS = 2_000_000
_SKIPPED_KINDS = {".sjb": "server", ".qjb": "sequence", ".mjb": "mainframe"}
_ID = "{http://www.omg.org/XMI}id"
_ZIP_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


def read_isx(stream: BinaryIO, path: str, designs: Designs) -> None:
    try:
        archive = zipfile.ZipFile(stream)
    except _ZIP_DAMAGE:
        raise damaged(path, "the archive's index, at its end, cannot be read") from None
    members = [(each, PurePosixPath(each.filename.rpartition("/")[2])) for each in archive.infolist()]
    wanted = [(each, name) for each, name in members if name.suffix in (".pjb", ".pst")]
    if not wanted and not any(name.name == "IS-MANIFEST.MF" or name.suffix in _SKIPPED_KINDS for _, name in members):
        raise DataError(f"{path} is a zip, but not an .isx export. Unpack it, and name the exports in it.")
    sizes = [each.file_size for each, _ in wanted]
    if sum(sizes) > MOST_UNPACKED_NBYTES or max(sizes, default=0) > MOST_MEMBER_NBYTES:
        raise DataError(
            f"{path} is too large: its jobs unpack to {format_size(sum(sizes))}. The limits are "
            f"{format_size(MOST_MEMBER_NBYTES)} for a job and {format_size(MOST_UNPACKED_NBYTES)} in all. "
            "Export fewer jobs at a time."
        )
    for _, name in members:
        if name.suffix in _SKIPPED_KINDS:
            designs.jobs.append(JobDesign(name.stem, _SKIPPED_KINDS[name.suffix], path))
    for member, name in wanted:
        place = f"{path}, member {member.filename!r}"
        elements = root_and_children(_unpack(archive, member, place), place)
        root = next(elements)
        if name.suffix == ".pst":
            designs.add_set(_get(root, "name"), [_parameter(e) for e in elements if e.tag == "has_ParameterDef"])
        elif root.tag.endswith("DSJobDefSDO"):
            designs.jobs.append(_job(_get(root, "name") or name.stem, place, elements))
        else:
            raise damaged(place, "its root is not DSJobDefSDO")


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo, place: str) -> str:
    # Python bounds only deflate's output, which is what istool writes.
    if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) or member.flag_bits & 1:
        raise DataError(f"{place} is encrypted, or not packed as istool packs. Use the .isx that istool wrote.")
    try:
        with archive.open(member) as stream:
            content = stream.read(member.file_size + 1)
    except _ZIP_DAMAGE:
        raise damaged(place, "it cannot be unpacked") from None
    if content.count(b"<") > _MOST_TAGS:
        raise DataError(f"{place} is too large: a job has at most {_MOST_TAGS:,} XML tags. Export it again.")
    return content.decode("utf-8-sig", "replace")


def _job(name: str, place: str, elements: Iterable[Element]) -> JobDesign:
    job, objects = JobDesign(name, "parallel", place), []
    for element in elements:
        if element.tag == "contains_JobObject":
            objects.append(element)
        elif element.tag == "has_ParameterDef":
            job.parameters.append(_parameter(element))
        elif element.tag in ("has_DSMetaBag", "of_DSMetaBag"):
            job.meta |= _bag(element)
    links = {each.get(_ID, ""): each for each in objects}

    def pins(stage: Element, side: str, order: str, link_name: str) -> list[Pin]:
        found = {each.get("internalID", ""): each for each in stage.findall(f"has_{side}putPin")}
        ids = pin_ids(stage.get(order, ""))
        for each in ids:
            if each not in found or (found[each].get("partner") and found[each].get(link_name) not in links):
                raise damaged(place, f"the pin {each!r} or its link is missing")
        return [_pin(found[each], links.get(found[each].get(link_name, ""), found[each]), side) for each in ids]

    for each in objects:
        if kind := each.get("stageType") or each.get("stageTypeClassName"):
            stage = StageDesign(
                _get(each, "name"),
                kind,
                pins(each, "In", "inputPins", "isTargetOf_Link"),
                pins(each, "Out", "outputPins", "isSourceOf_Link"),
                _properties(each),
                _meta(each),
                # Stage variables are flow variables of the stage itself.
                "dSFlowVarNames" in each.attrib or each.find("contains_FlowVariable") is not None,
            )
            job.stages.append(stage)
    return job


def _pin(pin: Element, link: Element, side: str) -> Pin:
    return Pin(
        pin.get("internalID", ""),
        _get(link, "name"),
        pin.get("partner", "").rpartition("|")[2].strip(),
        pin.get("linkType") == "2",
        side == "Out" and link.find("has_FilterConstraint") is not None,
        _properties(link, side),
        _meta(pin),
        _columns(link) if side == "Out" else [],
    )


def _columns(link: Element) -> list[Column]:
    columns = []
    for each in link.findall("contains_FlowVariable"):
        kind = Column.type_name(_get(each, "oDBCType"), each.get("maximumLength", "0"), each.get("fractionDigits", "0"))
        derivation, key = (_get(each.find(f"has{tag}_Derivation"), "expression") for tag in ("Value", "Lookup"))
        columns.append(Column(_get(each, "name"), kind, derivation, key))
    if "dSFlowVarNames" not in link.attrib:
        return columns
    # Some links have their columns packed into attributes: U+001D parts the columns, and U+001E their fields.
    names, properties = _get(link, "dSFlowVarNames").split("\x1d"), _get(link, "dSFlowVarProps").split("\x1d")
    for name, packed in zip(names, properties, strict=False):
        if name:
            get = dict(entry.partition("=")[::2] for entry in packed.split("\x1e")).get
            kind = Column.type_name(get("o", ""), get("x", "0"), get("f", "0"))
            columns.append(Column(name, kind, get(">e", ""), get("<e", "")))
    return columns


def _parameter(element: Element) -> Parameter:
    return Parameter(_get(element, "name"), _get(element, "defaultValue"), element.get("extendedType") == "Encrypted")


def _properties(element: Element, usage: str | None = None) -> dict[str, str]:
    values = (each for each in element.findall("has_ParameterVal") if usage in (None, each.get("usage")))
    return {_get(each, "parameterName"): _get(each, "valueExpression") for each in values}


def _meta(element: Element) -> dict[str, str]:
    return {name: value for child in element if child.tag.endswith("_DSMetaBag") for name, value in _bag(child).items()}


def _bag(bag: Element) -> dict[str, str]:
    return {_get(each, "name"): _get(each, "value") for each in bag}


def _get(element: Element | None, name: str) -> str:
    text = "" if element is None else element.get(name, "")
    return unescape(text) if "\\" in text else text
