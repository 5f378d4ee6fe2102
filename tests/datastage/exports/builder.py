"""Builds jobs, and writes them in each of DataStage's three export formats."""

import io
import re
import zipfile
from dataclasses import dataclass, field
from xml.sax.saxutils import escape, quoteattr

import partitioners as P

FORMATS = ("dsx", "xml", "isx")
SQL_TYPES = {"Integer": "4", "Bigint": "-5", "Decimal": "3", "Varchar": "12"}
_ISX_SUFFIXES = {"3": "pjb", "2": "qjb", "0": "sjb"}


def keys(*names, property="key"):
    """A packed property. A key is a name, or a name and a dict of its options."""
    entries = ["\x02\x020"]
    for each in names:
        name, options = (each, {}) if isinstance(each, str) else each
        entries.append(f"\x03{property}\x02{name}\x020")
        entries += [f"\x03\x03{option}\x02{value}\x020" for option, value in options.items()]
    return "\x01".join(entries)


@dataclass
class Column:
    name: str
    derivation: str = ""
    type: str = "Varchar"
    lookup_key: str = ""


@dataclass
class Stage:
    id: str
    name: str
    type: str
    properties: dict
    meta: dict
    inputs: list = field(default_factory=list)
    outputs: list = field(default_factory=list)


@dataclass
class Link:
    name: str
    source: Stage
    target: Stage
    number: int
    meta: dict
    columns: list
    is_reference: bool

    # Pins count down, so that their ids do not give the ports' order.
    @property
    def output(self):
        return f"{self.source.id}P{2000 - self.number}"

    @property
    def input(self):
        return f"{self.target.id}P{1000 - self.number}"


class Job:
    def __init__(self, name="Load", type="3", options="", parameters=None):
        """A parameter whose default starts with {iisenc} is of the encrypted type."""
        self.name, self.type, self.parameters = name, type, parameters or {}
        self.meta = {"AdvancedRuntimeOptions": f"#DSProjectARTOptions# {options}".strip()}
        self.stages, self.links = {}, []

    def stage(self, name, type, meta=None, **properties):
        self.stages[name] = Stage(f"V0S{len(self.stages)}", name, type, properties, meta or {})
        return self

    def link(self, name, source, target, method=None, sort=None, meta=None, columns=(), reference=False):
        settings = {"Part/Col": method, "Sort": sort, "SortAdv": "-stable" if sort else "-nonStable", "SeqSort": "0"}
        settings = {key: value for key, value in (settings | (meta or {})).items() if value is not None}
        source, target = self.stages[source], self.stages[target]
        link = Link(name, source, target, len(self.links), settings, list(columns), reference)
        for links in (self.links, source.outputs, target.inputs):
            links.append(link)
        return self


def read(folder, *jobs, format="dsx", sets=None, **options):
    return P.read_datastage(write(folder / f"export.{format}", *jobs, sets=sets), **options)


def write(path, *jobs, sets=None):
    path.write_bytes({".dsx": dsx, ".xml": xml, ".isx": isx}[path.suffix](jobs, sets or {}))
    return path


def _pairs(values, **more):
    return [{**more, "Name": name, "Value": value} for name, value in values.items()]


def _parameters(defaults):
    return [
        {"Name": name, "Default": default, "ParamType": str(int(default.startswith("{iisenc}")))}
        for name, default in defaults.items()
    ]


def _records(job):
    """Each record's id, type and fields. A list is a collection."""
    root = {"Name": job.name, "Parameters": _parameters(job.parameters), "MetaBag": _pairs(job.meta, Owner="APT")}
    yield "ROOT", "JobDefn", root | {"JobType": job.type}
    for stage in job.stages.values():
        fields = {
            "Name": stage.name,
            "InputPins": "|".join(link.input for link in stage.inputs),
            "OutputPins": "|".join(link.output for link in stage.outputs),
            "StageType": stage.type,
            "Properties": _pairs(stage.properties),
            "MetaBag": _pairs(stage.meta, Owner="APT"),
        }
        yield stage.id, "CustomStage", fields
        for link in stage.inputs:
            partner, kind = f"{link.source.id}|{link.output}", "2" if link.is_reference else "1"
            fields = {"Name": link.name, "Partner": partner, "LinkType": kind}
            yield link.input, "CustomInput", fields | {"MetaBag": _pairs(link.meta, Owner="APT")}
        for link in stage.outputs:
            columns = [
                {
                    "Name": c.name,
                    "SqlType": SQL_TYPES[c.type],
                    "Derivation": c.derivation,
                    "KeyExpression": c.lookup_key,
                }
                for c in link.columns
            ]
            fields = {"Name": link.name, "Partner": f"{link.target.id}|{link.input}", "Columns": columns}
            yield link.output, "CustomOutput", fields


def _set_records(sets):
    return [(name, "ParameterSet", {"Parameters": _parameters(values)}) for name, values in sets.items()]


def _escaped(text, digits=1):
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return re.sub(r"[\x00-\x1f]|[^\x00-\xff]", lambda found: rf"\({ord(found[0]):0{digits}X})", text)


def dsx(jobs, sets):
    def fields(values, indent):
        for name, value in values.items():
            if value and isinstance(value, list):
                yield f'{indent}{name} "C{name}"'
                for each in value:
                    yield from block("DSSUBRECORD", fields(each, indent + "   "), indent)
            elif "\n" in value:
                yield from (f"{indent}{name} =+=+=+=", *value.split("\n"), "=+=+=+=")
            elif value:
                yield f'{indent}{name} "{_escaped(value)}"'

    def block(name, lines, indent=""):
        return [f"{indent}BEGIN {name}", *lines, f"{indent}END {name}"]

    def records(found):
        for identifier, kind, values in found:
            values = {"Identifier": identifier, "OLEType": f"C{kind}"} | values
            yield from block("DSRECORD", fields(values, " " * 6), " " * 3)

    lines = block("HEADER", ['   CharacterSet "CP1252"'])
    for job in jobs:
        lines += block("DSJOB", [f'   Identifier "{_escaped(job.name)}"', *records(_records(job))])
    lines += block("DSPARAMETERSETS", records(_set_records(sets))) if sets else []
    return "\r\n".join([*lines, ""]).encode("cp1252")


def xml(jobs, sets):
    def text(value):
        return re.sub(r"[\x00-\x1f]", lambda found: rf"\({ord(found[0]):X})", value)

    def fields(values):
        for name, value in values.items():
            if isinstance(value, list):
                inner = "".join(f"<SubRecord>{''.join(fields(each))}</SubRecord>\n" for each in value)
                yield f'<Collection Name="{name}">\n{inner}</Collection>\n'
            elif value:
                yield f'<Property Name="{name}">{escape(text(value))}</Property>\n'

    def records(found):
        return "".join(f'<Record Identifier="{i}" Type="{t}">\n{"".join(fields(f))}</Record>\n' for i, t, f in found)

    body = "".join(f"<Job Identifier={quoteattr(job.name)}>\n{records(_records(job))}</Job>\n" for job in jobs)
    return (
        '<?xml version="1.0" encoding="UTF-16"?>\n<DSExport>\n<Header CharacterSet="CP1252"/>\n'
        f"{body}<ParameterSets>{records(_set_records(sets))}</ParameterSets></DSExport>\n"
    ).encode()


def _tag(tag, inner=(), **attributes):
    spelled = "".join(f" {n.replace('__', ':')}={quoteattr(_escaped(v, 2))}" for n, v in attributes.items() if v)
    return f"<{tag}{spelled}>{''.join(inner)}</{tag}>\n"


def _xmi(root, name, inner, defaults):
    kinds = {name: "Encrypted" * default.startswith("{iisenc}") for name, default in defaults.items()}
    inner = [
        *inner,
        *(_tag("has_ParameterDef", name=n, defaultValue=d, extendedType=kinds[n]) for n, d in defaults.items()),
    ]
    document = _tag(f"ds:{root}", inner, name=name, xmlns__xmi="http://www.omg.org/XMI", xmlns__ds="http:///ds.ecore")
    return '<?xml version="1.1" encoding="UTF-8"?>\n' + document


def pjb(job):
    def bag(tag, values):
        return [_tag(tag, [_tag("has_DSMetaData", owner="APT", name=n, value=v) for n, v in values.items()])]

    inner = bag("has_DSMetaBag", job.meta)
    for stage in job.stages.values():
        parts = [_tag("has_ParameterVal", parameterName=n, valueExpression=v) for n, v in stage.properties.items()]
        for link in reversed(stage.inputs):
            ends = {"partner": f"{link.source.id}|{link.output}", "isTargetOf_Link": f"L{link.number}"}
            kind = "2" if link.is_reference else "1"
            parts += _tag("has_InputPin", bag("has_DSMetaBag", link.meta), internalID=link.input, linkType=kind, **ends)
        for link in stage.outputs:
            ends = {"partner": f"{link.target.id}|{link.input}", "isSourceOf_Link": f"L{link.number}"}
            parts += _tag("has_OutputPin", internalID=link.output, **ends)
        inputs, outputs = "|".join(e.input for e in stage.inputs), "|".join(e.output for e in stage.outputs)
        pins = {"internalID": stage.id, "inputPins": inputs, "outputPins": outputs}
        parts += bag("of_DSMetaBag", stage.meta)
        inner += _tag("contains_JobObject", parts, name=stage.name, stageType=stage.type, **pins)
    for link in job.links:
        # Every other link has its columns packed into attributes, which is not well-formed XML 1.0.
        if link.number % 2:
            names = "".join(f"\x1d{c.name}" for c in link.columns)
            packed = "".join(
                f"\x1d\x1eo={c.type.upper()}\x1e>e={c.derivation}\x1e<e={c.lookup_key}" for c in link.columns
            )
            tag = _tag(
                "contains_JobObject",
                name=link.name,
                xmi__id=f"L{link.number}",
                dSFlowVarNames=names,
                dSFlowVarProps=packed,
            )
            inner += re.sub(r"\\\((1[DE])\)", r"&#x\1;", tag)
            continue
        columns = []
        for c in link.columns:
            derived = [
                _tag("hasValue_Derivation", expression=c.derivation),
                _tag("hasLookup_Derivation", expression=c.lookup_key),
            ]
            columns += _tag("contains_FlowVariable", derived, name=c.name, oDBCType=c.type)
        inner += _tag("contains_JobObject", columns, name=link.name, xmi__id=f"L{link.number}")
    return _xmi("DSJobDefSDO", job.name, inner, job.parameters)


def isx(jobs, sets):
    members = {f"host/project/{job.name}.{_ISX_SUFFIXES[job.type]}": pjb(job) for job in jobs}
    members |= {
        f"host/project/{name}.pst": _xmi("DSParameterSetSDO", name, [], values) for name, values in sets.items()
    }
    return archive(members)


def archive(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method, compresslevel=1) as zipped:
        for name, text in {"META-INF/IS-MANIFEST.MF": "<Manifest/>", **members}.items():
            zipped.writestr(name, text)
    return content.getvalue()


def chain(*steps, source="PxSequentialFile", **options):
    """A job of stages in a row, s0, s1 and so on, with the link l1 into s1. A step is a type, or `step(...)`."""
    job = Job(**options).stage("s0", source)
    for number, each in enumerate(steps, 1):
        kind, link, meta, properties = step(each) if isinstance(each, str) else each
        job.stage(f"s{number}", kind, meta, **properties).link(f"l{number}", f"s{number - 1}", f"s{number}", **link)
    return job


def step(type, method=None, sort=None, /, columns=(), link_meta=None, meta=None, **properties):
    return type, {"method": method, "sort": sort, "columns": columns, "meta": link_meta}, meta, properties


def two_inputs(type, left=None, right=None, meta=None, source="PxSequentialFile", options="", **properties):
    """`left` and `right` are the links' options."""
    job = Job(options=options).stage("a", source).stage("b", source).stage("both", type, meta, **properties)
    job.link("left", "a", "both", **left or {}).link("right", "b", "both", reference=type == "PxLookup", **right or {})
    return job.stage("out", "PxDataSet").link("result", "both", "out")


def load_sales():
    """The job of the guide."""
    job = Job("LoadSales", parameters={"Key": "customer"})
    job.stage("Sales", "PxSequentialFile").stage("Customers", "PxSequentialFile")
    job.stage("Latest", "PxRemDup", key=keys("customer"), keep="first")
    job.stage("Join", "PxJoin", operator="innerjoin", key=keys("#Key#")).stage("Report", "PxSequentialFile")
    job.link("sales", "Sales", "Latest", "hash -key customer", "tsort -key customer -asc -key day -desc -nulls last")
    job.link("latest", "Latest", "Join").link("customers", "Customers", "Join")
    return job.link("report", "Join", "Report", "sortmerge -key customer -asc")
