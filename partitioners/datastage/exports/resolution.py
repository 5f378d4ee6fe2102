"""Follows the rows through a job, and settles each link as DataStage would when it runs."""

import re

from partitioners.datastage.exports.design import JobDesign, StageDesign
from partitioners.datastage.exports.findings import Review
from partitioners.datastage.exports.flow import Flow
from partitioners.datastage.exports.inputs import Input, widen_keys
from partitioners.datastage.exports.job import Job, JobLink, Sort, Stage
from partitioners.datastage.exports.link_settings import COLLECTORS, link_settings
from partitioners.datastage.exports.parameters import NotUnderstood, Parameters
from partitioners.datastage.exports.stage_settings import StageSettings, stage_settings
from partitioners.datastage.exports.wiring import Wire, wire_up
from partitioners.order.key_spec import Key

_UNKNOWN = Flow("unknown", order=None)
_KNOWN_SWITCHES = {"-nosortinsertion", "-nopartinsertion", "-escaped", "-params"}
_LOGIC = {
    "sequential_file": "its file and format",
    "data_set": "its file",
    "file_set": "its files and format",
    "transformer": "its operation and column mapping",
}


def resolve(design: JobDesign, parameters: Parameters) -> Job:
    return _Resolution(design, parameters).run()


class _Resolution:
    def __init__(self, design: JobDesign, parameters: Parameters) -> None:
        self.design, self.parameters, self.job = design, parameters, Job(design.name)
        self.review = Review(self.job)
        options = re.sub(r'"[^"]*"', "", design.meta.get("AdvancedRuntimeOptions", ""))
        switches = set(re.findall(r"(?<!\S)-[a-z_]+", options.lower()))
        self.inserts_sorts = "-nosortinsertion" not in switches and not parameters.is_on("$APT_NO_SORT_INSERTION")
        self.inserts_hashes = "-nopartinsertion" not in switches and not parameters.is_on("$APT_NO_PART_INSERTION")
        self.job.unknown += [f"The job has the unknown option {each}." for each in sorted(switches - _KNOWN_SWITCHES)]
        self.flows: dict[str, Flow] = {}  # by output pin
        self.settings = {stage: stage_settings(stage, parameters) for stage in design.stages}

    def run(self) -> Job:
        for stage, wires in wire_up(self.design).items():
            self._stage(stage, self.settings[stage], wires)
        ranges = [link for link in self.job.links if link.method == "range"]
        for link in ranges:
            # Ranges that are sampled one by one would not line up.
            link.needs_range_map = len(ranges) > 1
            self.job.unknown.append(f"The export does not hold the range map of the link {link.name}.")
        self.review.finish()
        return self.job

    def _stage(self, stage: StageDesign, settings: StageSettings, wires: list[Wire]) -> None:
        job = self.job
        job.stages.append(Stage(stage.name, stage.type, settings.is_sequential, _left_out(stage, settings)))
        job.unknown += [settings.problem] if settings.problem else []
        job.unknown += [f"The stage {stage.name} has the unknown option {name}." for name in settings.unknown_options]
        loose = [pin.link for pin in stage.inputs + stage.outputs if not pin.partner]
        job.unknown += [f"The link {name} of the stage {stage.name} has a loose end." for name in loose]
        inputs = [self._input(wire, stage, settings, port) for port, wire in enumerate(wires)]
        known = [each for each in inputs if not each.link.problem]
        for each in known:
            if each.link.is_auto:
                self._choose(each, inputs, settings)
        job.unknown += widen_keys(known, settings) if len(known) == len(inputs) > 1 else []
        for each in known:
            self._arrive(each, settings)
        self.review.stage(stage, settings, inputs)
        job.links += [each.link for each in inputs]
        flow = _leaving(settings, inputs)
        streams = [each.wire.input.link for each in inputs if not each.link.is_reference]
        for pin in stage.outputs:
            self.flows[pin.id] = flow.through(pin, streams, stage.name)

    def _input(self, wire: Wire, stage: StageDesign, settings: StageSettings, port: int) -> Input:
        """With all that the user set on the link."""
        is_reference = wire.input.is_reference or (settings.needs.references and port > 0)
        link = JobLink(wire.name, wire.source.name, stage.name, is_reference)
        before = self.flows.get(wire.output.id, _UNKNOWN)
        each = Input(link, wire, before, _UNKNOWN, settings.keys, self.settings[wire.source].is_sequential)
        if is_reference:
            each.read_lookup_keys()
        try:
            chosen = link_settings(wire.input.meta, self.parameters)
            if chosen.method in ("ordered", "sortmerge") and not settings.is_sequential:
                raise NotUnderstood(f"It has the collector {chosen.method}, but its stage runs in parallel.")
        except NotUnderstood as error:
            link.problem = f"The link {link.name} is not understood. {error}"
            self.job.unknown.append(link.problem)
            return each
        link.is_auto, link.own_sort, link.reason = chosen.method == "auto", chosen.sort, "the link sets it"
        if link.is_auto and settings.kind is None:
            link.problem = f"Auto cannot be resolved. {settings.problem}"
        elif settings.is_sequential:
            link.method = "same"
            if not each.from_sequential:
                link.collector = chosen.method if chosen.method in COLLECTORS else "auto"
                link.collector_keys = chosen.keys if chosen.method == "sortmerge" else ()
            if link.collector != chosen.method or link.is_auto:
                link.reason = "both stages are sequential" if each.from_sequential else "the stage is sequential"
        elif not link.is_auto:
            link.method, link.keys = chosen.method, chosen.keys
        return each

    def _choose(self, each: Input, inputs: list[Input], settings: StageSettings) -> None:
        """Resolves Auto."""
        link, before = each.link, each.before
        if settings.is_sequential:
            return
        if link.is_reference and settings.needs.references:
            is_whole = before.method == "entire"
            link.method = "same" if is_whole else "entire"
            link.reason = "it is entire already" if is_whole else "a lookup needs all of its reference"
        elif settings.needs.method and self.inserts_hashes:
            wanted = tuple(Key(key.column, case_sensitive=key.case_sensitive) for key in settings.keys)
            if _is_placed_already(each, inputs, wanted):
                link.method, link.reason = "same", f"it is {before} already"
            else:
                link.method, link.keys, link.reason = "hash", wanted, "the stage needs equal keys together"
                link.reason += ", which overrides Preserve Partitioning" * before.preserve
        elif before.preserve:
            link.method, link.reason = "same", "Preserve Partitioning is set"
        elif each.from_sequential:
            link.method, link.reason = "roundrobin", "the stage before is sequential"
        else:
            link.method, link.reason = "same", "both stages are parallel"
        if settings.needs.method and not self.inserts_hashes:
            link.reason += ", and the job inserts no partitioners"

    def _arrive(self, each: Input, settings: StageSettings) -> None:
        """Takes the flow through the link's steps, and inserts the sort that the stage needs."""
        link, flow, review = each.link, each.before, self.review
        link.one_stream = link.method == "same" and flow.method == "single" and not link.collector
        keeps_order = flow.method == "single"  # one stream stays in order however it is dealt out
        if link.method != "same":
            review.repartitioned(each, keeps_order)
            placed = each.placed()
            flow = placed._replace(order=flow.order, sorted_by=flow.sorted_by) if keeps_order else placed
        if link.own_sort:
            flow = self._sorted(link, flow, link.own_sort, by_user=True)
        if link.collector:
            review.collected(link, flow)
            flow = _collected(link, flow)
        needs_sort = settings.needs.sorted and not flow.is_sorted(each.keys, settings.grouped_will_do)
        if settings.sort:
            review.presorted(link, flow, settings)
            link.stage_sort = settings.sort
            flow = self._sorted(link, flow, settings.sort, by_user=True, has_other_work=settings.has_other_work)
        elif needs_sort and self.inserts_sorts and (link.collector or not link.own_sort):
            link.stage_sort = Sort(each.keys)
            link.reason += "; DataStage inserts the sort"
            flow = self._sorted(link, flow, link.stage_sort, by_user=False)
        elif settings.needs.sorted and not (needs_sort or link.own_sort) and link.method != "same":
            # Spark's shuffle promises no order, so the link has to say it.
            link.stage_sort = Sort((flow.order or ())[: len(each.keys)])
            link.reason += "; the sort keeps the order of the single stream"
        each.after = flow

    def _sorted(self, link: JobLink, flow: Flow, sort: Sort, by_user: bool, has_other_work: bool = False) -> Flow:
        if by_user:
            self.review.sorted(link, flow, sort, has_other_work)
        columns = {key.column for key in sort.keys}
        ties = tuple(key for key in flow.order or () if key.column not in columns) if sort.stable else ()
        earlier = flow.sorted_by if sort.stable else ()
        return flow._replace(order=sort.keys + ties, sorted_by=(*earlier, link.name) if by_user else earlier)


def _is_placed_already(each: Input, inputs: list[Input], wanted: tuple[Key, ...]) -> bool:
    before = each.before
    if not (before.keys and before.groups(wanted)):
        return False
    if len({tuple(other.key_types()) for other in inputs}) > 1:
        return False
    if (before.method, before.keys) == ("hash", wanted):
        return True
    others = [other.before if other.link.is_auto else other.placed() for other in inputs]
    return all(other.placement(wanted) == before.placement(wanted) for other in others)


def _collected(link: JobLink, flow: Flow) -> Flow:
    keeps_order = flow.method == "single" or (
        link.collector == "ordered" and flow.method == "range" and flow.is_sorted(flow.keys)
    )
    if keeps_order:
        return Flow("single", order=flow.order, sorted_by=flow.sorted_by)
    return Flow("single", order=link.collector_keys)


def _leaving(settings: StageSettings, inputs: list[Input]) -> Flow:
    """The flow on the stage's outputs, under its inputs' names."""
    streams = [each.after for each in inputs if not each.link.is_reference]
    if settings.kind is None or (not streams and settings.kind in ("data_set", "file_set")):
        flow = _UNKNOWN
    elif not streams:
        flow = Flow("arbitrary")
    else:
        # An input that is whole in every partition places no row.
        flow = next((each for each in streams if each.method != "entire"), streams[0])
        if settings.kind in ("funnel", "sort_funnel") and any(
            (each.method, each.keys) != (flow.method, flow.keys) for each in streams
        ):
            is_unknown = any(each.method == "unknown" for each in streams)
            flow = Flow("unknown" if is_unknown else "arbitrary", order=flow.order)
        if settings.kind == "aggregator" or (settings.kind == "funnel" and len(streams) > 1):
            flow = flow._replace(order=(), sorted_by=())
        elif settings.needs.sorted and settings.kind != "remove_duplicates" and flow.order:
            flow = flow._replace(order=flow.order[: len(settings.keys)])
    inherited = not settings.is_sequential and any(e.before.preserve for e in inputs if not e.link.is_reference)
    flow = flow._replace(preserve=inherited if settings.preserve is None else settings.preserve)
    return flow._replace(method="single", keys=(), placed_by=None) if settings.is_sequential else flow


def _left_out(stage: StageDesign, settings: StageSettings) -> str:
    if settings.kind is None:
        return "all of it"
    if settings.sort:
        flags = [name for name in ("flagKey", "flagCluster") if stage.properties.get(name, "").strip()]
        return "its key change column (see P.key_change) and column mapping" if flags else "its column mapping"
    if stage.type.endswith("PX"):
        return "its connection and SQL"
    if stage.type.endswith("TransformerStage"):
        return "its derivations, constraints and stage variables"
    return _LOGIC.get(settings.kind, _LOGIC["transformer"])
