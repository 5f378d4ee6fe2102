"""What a stage's type and properties say of its inputs."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from partitioners.datastage.exports.design import StageDesign
from partitioners.datastage.exports.job import Sort
from partitioners.datastage.exports.link_settings import make_key
from partitioners.datastage.exports.parameters import NotUnderstood, Parameters
from partitioners.datastage.stages import STAGES, Needs
from partitioners.order.key_spec import Key

# These treat each row on its own, so they depend on neither its partition nor its place.
_ROW_BY_ROW = ("PxCopy", "PxFilter", "PxSwitch", "PxModify", "PxChecksum", "PxColumnImport", "PxColumnExport")
_KEYLESS = (
    *_ROW_BY_ROW,
    *("CTransformerStage", "TransformerStage", "PxSVTransformer", "PxPeek", "PxHead", "PxTail", "PxSample"),
    *("PxRowGenerator", "PxColumnGenerator", "PxSurrogateKeyGenerator", "PxSurrogateKeyGeneratorN"),
    *("PxSplitSubRec", "PxMakeSubRec", "PxPromoteSubRec", "PxSplitVect", "PxMakeVect"),
)
# Each type's kind in `STAGES`.
_KINDS = {
    **dict.fromkeys(_KEYLESS, "transformer"),
    "PxSequentialFile": "sequential_file",
    "PxDataSet": "data_set",
    "PxFileSet": "file_set",
    "PxLookup": "lookup",
    "PxJoin": "join",
    "PxMerge": "merge",
    "PxDifference": "difference",
    "PxCompare": "compare",
    "PxChangeCapture": "change_capture",
    "PxChangeApply": "change_apply",
    "PxRemDup": "remove_duplicates",
    "PxCombineRecords": "sort_aggregator",
    "PxAggregator": "aggregator",
    "PxSort": "partition_sort",
    "PxFunnel": "funnel",
}
# The property that picks a stage's variant, and the kind for each of its values.
_VARIANTS = {
    "PxAggregator": ("method", {"hash": "aggregator", "sort": "sort_aggregator"}),
    "PxFunnel": ("operator", {"funnel": "funnel", "sequence": "funnel", "sortfunnel": "sort_funnel"}),
    "PxSort": ("operator", {"tsort": "partition_sort", "psort": "partition_sort"}),
    "PxJoin": ("operator", dict.fromkeys(("innerjoin", "leftouterjoin", "rightouterjoin", "fullouterjoin"), "join")),
}
_SORT_PROPERTIES = {"operator", "key", "stable", "unique", "stats", "flagKey", "flagCluster", "memory", "workspace"}
_SEQUENTIAL = ("PxSequentialFile", "PxRowGenerator")
_NODES = re.compile(r"node|pool", re.IGNORECASE)
_BY_POSITION = re.compile(r"@(INROWNUM|OUTROWNUM|PARTITIONNUM)|LastRow|NextSurrogateKey", re.IGNORECASE)


@dataclass(slots=True)
class StageSettings:
    """`kind` is None where the stage is not understood, and `problem` then says why."""

    kind: str | None = None
    problem: str = ""
    variant: str = ""
    is_sequential: bool = False
    is_row_by_row: bool = False
    preserve: bool | None = None  # None propagates
    keys: tuple[Key, ...] = ()
    # Of a Sort stage: its sort, the keys that it takes as sorted already, and whether it marks or drops equal keys.
    sort: Sort | None = None
    presorted: tuple[Key, ...] = ()
    compares_neighbours: bool = False
    unknown_options: list[str] = field(default_factory=list)

    @property
    def needs(self) -> Needs:
        return STAGES[self.kind or "transformer"]

    @property
    def grouped_will_do(self) -> bool:
        """Whether the stage only needs equal keys to be next to each other."""
        return self.kind in ("remove_duplicates", "sort_aggregator")

    @property
    def has_other_work(self) -> bool:
        """Whether a Sort stage has a use on rows that are sorted already."""
        return self.compares_neighbours or bool(self.presorted)


def stage_settings(stage: StageDesign, parameters: Parameters) -> StageSettings:
    settings = StageSettings()
    mode, preserve = stage.meta.get("Execmode", "").strip(), stage.meta.get("Preserve", "").strip()
    settings.is_sequential = mode == "seq" or (mode != "par" and stage.type in _SEQUENTIAL)
    settings.preserve = {"0": False, "1": True}.get(preserve)
    settings.unknown_options = [name for name, value in stage.meta.items() if _NODES.search(name) and value.strip()]
    if preserve not in ("", "0", "1"):
        settings.unknown_options.append("Preserve")
    try:
        if mode not in ("", "seq", "par"):
            raise NotUnderstood(f"It has the unknown execution mode {mode[:40]!r}.")
        kind = _kind(stage, settings, parameters)
        if STAGES[kind].method:
            _read_keys(stage, kind, settings, parameters)
        settings.kind, settings.is_row_by_row = kind, _is_row_by_row(stage)
    except NotUnderstood as error:
        settings.problem = f"The stage {stage.name} is not understood. {error}"
    return settings


def _kind(stage: StageDesign, settings: StageSettings, parameters: Parameters) -> str:
    if stage.type.endswith("ConnectorPX") or stage.type == "cloudobjectstoragePX":
        return "transformer"
    if stage.type not in _KINDS:
        hidden = " Its OSH can hide hashes and sorts." if stage.type == "PxGeneric" else ""
        raise NotUnderstood(f"It has the unknown type {stage.type}.{hidden}")
    name, kinds = _VARIANTS.get(stage.type, ("", {}))
    settings.variant = parameters.fill(stage.properties.get(name, "")).strip() if name else ""
    if settings.variant and settings.variant not in kinds:
        raise NotUnderstood(f"It has the unknown {name} {settings.variant[:40]!r}.")
    return kinds.get(settings.variant, _KINDS[stage.type])


def _read_keys(stage: StageDesign, kind: str, settings: StageSettings, parameters: Parameters) -> None:
    properties = stage.properties
    if "allkeys" in properties.get("selection", "").lower():
        raise NotUnderstood("It takes every column as a key. Name its keys in the job.")
    keys, presorted = [], []
    for name, options in _tree(properties.get("field" if kind == "compare" else "key", "")):
        words = [_key_option(option, parameters.fill(value)) for option, value in options.items() if value.strip()]
        keys.append(make_key(parameters.fill(name).strip(), *(w for w in words if w not in ("sorted", "clustered"))))
        presorted += [keys[-1]] if "sorted" in words or "clustered" in words else []
    if not keys:
        raise NotUnderstood("It has no keys.")
    if any(value.strip(", ") for name, value in (properties | stage.meta).items() if name.endswith("NLSLocale")):
        raise NotUnderstood("It compares strings by an NLS locale, which the export only names.")
    settings.keys = tuple(keys)
    if kind == "partition_sort":
        unique = _is_on(properties, "unique")
        stable = properties.get("stable", "stable").strip().lower() == "stable"
        settings.sort, settings.presorted = Sort(settings.keys, stable, unique), tuple(presorted)
        settings.compares_neighbours = unique or _is_on(properties, "flagKey") or _is_on(properties, "flagCluster")
        settings.unknown_options += [n for n in properties if n not in _SORT_PROPERTIES and _is_on(properties, n)]


def _key_option(name: str, value: str) -> str:
    r"""Alternatives share a name, as in `asc\desc`, and the value is the one chosen."""
    name, value = name.lower(), value.strip().lower()
    if value in name.split("\\"):
        return value
    return f"nulls {value}" if name.startswith("nulls") else name


def _is_on(properties: Mapping[str, str], name: str) -> bool:
    return bool(properties.get(name, "").strip())


@lru_cache(4096)
def _tree(packed: str) -> list[tuple[str, dict[str, str]]]:
    """A repeated property's values, each with its options. U+0001 parts entries, and U+0003s give their depth."""
    values: list[tuple[str, dict[str, str]]] = []
    for entry in packed.split("\x01") if packed.strip() else ():
        name, *rest = entry.split("\x02")
        depth = len(name) - len(name.lstrip("\x03"))
        if len(rest) != 2 or (name and not depth) or (depth > 1 and not values):
            raise NotUnderstood("Its keys are not packed as the Designer packs them.")
        if depth == 1:
            values.append((rest[0], {}))
        elif depth:
            values[-1][1][name[depth:]] = rest[0]
    return values


def _is_row_by_row(stage: StageDesign) -> bool:
    if not stage.type.endswith("TransformerStage"):
        return stage.type in _ROW_BY_ROW
    derivations = "\n".join(column.derivation for pin in stage.outputs for column in pin.columns)
    has_constraint = any(pin.has_constraint for pin in stage.outputs)
    return not (stage.has_variables or has_constraint or _BY_POSITION.search(derivations))
