"""The faults of a job's partitioning and sorting, found as its rows are followed."""

from partitioners.datastage.exports.design import StageDesign
from partitioners.datastage.exports.flow import Flow
from partitioners.datastage.exports.inputs import Input
from partitioners.datastage.exports.job import Finding, Job, JobLink, Sort, key_list
from partitioners.datastage.exports.stage_settings import StageSettings
from partitioners.order.key_spec import Key

_UNMATCHED = "Rows that should match are missed, so they are dropped or come out unmatched."
_EFFECTS = {
    "aggregator": "A group is split, so it comes out as several rows with partial totals.",
    "sort_aggregator": "A group is split, so it comes out as several rows with partial totals.",
    "remove_duplicates": "Duplicates that are not next to each other all stay.",
    "partition_sort": "Equal keys are not all next to each other, so duplicates stay and key changes repeat.",
    "sort_funnel": "The output is not in order.",
}
_ONLY_TIME = "The rows are the same without it, so it only costs time."
# The ports of each join that can be whole in every partition without repeating a row.
_MAY_BE_ENTIRE = {"innerjoin": slice(None), "leftouterjoin": slice(1, None), "rightouterjoin": slice(-1)}


class Review:
    """A sort or repartition is wasted only if no branch of the job uses it, which is known at the end."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self._wasted: dict[tuple[str, str], Finding] = {}
        self._used: set[tuple[str, str]] = set()

    def finish(self) -> None:
        wasted = [finding for step, finding in self._wasted.items() if step not in self._used]
        places = {link.name: place for place, link in enumerate(self.job.links)}
        self.job.findings = sorted(dict.fromkeys(self.job.findings + wasted), key=lambda each: places[each.link])

    def repartitioned(self, each: Input, keeps_order: bool) -> None:
        link, before = each.link, each.before
        self._entire_on_stream(before)
        if not keeps_order:
            fix = f"Set {link.name} to Same and partition before the sort, or sort on {link.name}."
            self._order_lost(before, link, f"{link.partitioning} on {link.name} repartitions the rows", fix)
        placed = each.placed()
        if before.keys and not link.is_auto and (before.method, before.keys) == (placed.method, placed.keys):
            self._add("needless_repartition", link.name, f"It is {before} already.", _ONLY_TIME, "Set it to Same.")
            self._use_placement(before)
        elif before.placed_by and before.method != "entire":
            cause = f"{link.name} repartitions the rows again before any stage has used their partitions."
            finding = Finding("needless_repartition", before.placed_by, cause, _ONLY_TIME, "Set it to Auto.")
            self._wasted.setdefault(("placement", before.placed_by), finding)
        if not link.keys or before.method == "single":
            # It spreads or evens out the work.
            self._used.add(("placement", link.name))

    def sorted(self, link: JobLink, flow: Flow, sort: Sort, has_other_work: bool) -> None:
        if sort.unique or has_other_work:
            self._use(flow)
            self._used.add(("order", link.name))
        elif link.method == "same" and (flow.order or ())[: len(sort.keys)] == sort.keys:
            self._use_order(flow)
            self._used.add(("order", link.name))
            cause = f"The rows are sorted by {key_list(sort.keys)} already."
            self._add("needless_sort", link.name, cause, _ONLY_TIME, "Remove this sort.")
        elif not sort.stable:
            self._order_unused(flow, f"{link.name} sorts the rows again")
        self._use_placement(flow)
        if sort is link.own_sort and sort.unique and not link.collector:
            self._check_grouped(link, flow, sort.keys, _EFFECTS["remove_duplicates"])

    def presorted(self, link: JobLink, flow: Flow, settings: StageSettings) -> None:
        if settings.presorted:
            self._check_sorted(link, flow, settings.presorted, "Its output is not in order.", grouped_will_do=True)

    def collected(self, link: JobLink, flow: Flow) -> None:
        self._entire_on_stream(flow)
        self._use_placement(flow)
        if link.collector == "sortmerge":
            self._check_sorted(link, flow, link.collector_keys, "The merged rows are not in order.")
        if link.collector in ("ordered", "sortmerge"):
            self._use_order(flow)
        elif flow.method != "single":
            fix = f"Collect by sort merge on {key_list(flow.order or ())}."
            self._order_lost(flow, link, f"the {link.collector} collector of {link.name} mixes the partitions", fix)

    def stage(self, stage: StageDesign, settings: StageSettings, inputs: list[Input]) -> None:
        for each in inputs:
            if each.link.problem:
                self._use(each.before)
        streams = [each for each in inputs if not each.link.is_reference]
        whole = [each for each in streams[_MAY_BE_ENTIRE.get(settings.variant, slice(0))] if _is_entire(each)]
        if len(whole) == len(streams):
            whole = []
        passes_on = (settings.is_row_by_row or settings.kind == "lookup") and bool(stage.outputs)
        for each in inputs:
            flow = each.after
            if each.link.is_reference or not passes_on:
                self._use_placement(flow)
                if settings.variant in ("hash", "funnel"):
                    self._order_unused(flow, f"{stage.name} neither needs their order nor keeps it")
                elif not settings.sort or not stage.outputs:
                    self._use_order(flow)
            if not (passes_on or each.link.is_reference or settings.sort or any(each is other for other in whole)):
                self._entire_on_stream(flow)
        if settings.needs.references:
            for each in inputs[1:]:
                self._check_reference(inputs[0], each)
        elif settings.needs.method:
            self._check_keyed(settings, inputs, len(inputs) - len(whole) == 1 and bool(whole))

    def _check_keyed(self, settings: StageSettings, inputs: list[Input], meets_everywhere: bool) -> None:
        effect = _EFFECTS.get(settings.kind or "", _UNMATCHED)
        known = [each for each in inputs if not each.link.problem]
        for each in known if settings.needs.sorted else ():
            # A key that the stage before computes may well be in order, as a constant is.
            is_open = each.has_computed_key() and each.link.method == "same" and not each.link.sort
            flow = each.after._replace(order=None) if is_open else each.after
            self._check_sorted(each.link, flow, each.keys, effect, settings.grouped_will_do)
        if meets_everywhere or settings.kind == "sort_funnel" or (settings.sort and not settings.compares_neighbours):
            return
        grouped = [each for each in known if self._check_grouped(each.link, each.after, each.keys, effect)]
        # The link to mend is one that is not hashed on all the keys.
        wanted = [key.column for key in settings.keys]
        grouped.sort(key=lambda each: (each.after.method, [key.column for key in each.after.keys]) != ("hash", wanted))
        for each in grouped[1:]:
            self._check_alike(grouped[0], grouped[0].keys, each, f"Hash both on {', '.join(map(str, wanted))}.")

    def _check_reference(self, stream: Input, reference: Input) -> None:
        link, flow = reference.link, reference.after
        if link.problem or flow.method == "entire" or stream.after.method == flow.method == "single":
            return
        self._use_placement(stream.after)
        fix = f"Set {link.name} to Entire, or hash it and {stream.link.name} on the lookup's keys."
        if "unknown" in (flow.method, stream.after.method) or (flow.keys and not reference.keys):
            self.job.unknown.append(f"It cannot be checked that {link.name} is partitioned as {stream.link.name} is.")
        elif not flow.groups(reference.keys):
            cause = f"The reference is {flow}, so each partition has only a part of it."
            self._add("wrong_partitioning", link.name, cause, _UNMATCHED, fix)
        else:
            self._check_alike(stream, reference.stream_keys, reference, fix)

    def _check_alike(self, first: Input, first_keys: tuple[Key, ...], other: Input, fix: str) -> None:
        if first.after.placement(first_keys) != other.after.placement(other.keys):
            cause = f"It is {other.after}, but {first.link.name}, which it must match, is {first.after}."
            self._add("mismatched_inputs", other.link.name, cause, _UNMATCHED, fix)

    def _check_grouped(self, link: JobLink, flow: Flow, keys: tuple[Key, ...], effect: str) -> bool:
        if flow.groups(keys):
            return True
        names = key_list(Key(key.column, case_sensitive=key.case_sensitive) for key in keys)
        if flow.method == "unknown":
            self.job.unknown.append(f"It cannot be checked that the link {link.name} is partitioned by {names}.")
        elif flow.method != "entire":
            cause = f"{link.target} needs rows with equal {names} together, but they are {flow}."
            self._add("wrong_partitioning", link.name, cause, effect, f"Hash the link on {names}.")
        return False

    def _check_sorted(
        self, link: JobLink, flow: Flow, keys: tuple[Key, ...], effect: str, grouped_will_do: bool = False
    ) -> None:
        if flow.is_sorted(keys, grouped_will_do):
            return
        names = key_list(keys)
        if flow.order is None:
            self.job.unknown.append(f"It cannot be checked that the link {link.name} is sorted by {names}.")
        else:
            found = f"they are sorted by {key_list(flow.order)}" if flow.order else "the job does not bring them so"
            cause = f"{link.target} needs rows that are sorted by {names}, but {found}."
            self._add("unsorted_input", link.name, cause, effect, f"Sort the link by {names}.")

    def _entire_on_stream(self, flow: Flow) -> None:
        if flow.method == "entire" and flow.placed_by:
            cause = "It is partitioned by entire, but is not a lookup's reference."
            effect = "Every row is repeated, once in each partition."
            self._add("entire_on_stream", flow.placed_by, cause, effect, "Set it to Auto.")

    def _order_lost(self, flow: Flow, link: JobLink, event: str, fix: str) -> None:
        for name in flow.sorted_by:
            cause = f"The rows were sorted by {key_list(flow.order or ())} on {name}, and {event}."
            effect = f"That order is lost before {link.target}, and no stage has used it."
            self._wasted.setdefault(("order", name), Finding("sort_destroyed", link.name, cause, effect, fix))

    def _order_unused(self, flow: Flow, event: str) -> None:
        for name in flow.sorted_by:
            finding = Finding("needless_sort", name, f"It sorts the rows, but {event}.", _ONLY_TIME, "Remove the sort.")
            self._wasted.setdefault(("order", name), finding)

    def _use(self, flow: Flow) -> None:
        self._use_placement(flow)
        self._use_order(flow)

    def _use_placement(self, flow: Flow) -> None:
        self._used.add(("placement", flow.placed_by or ""))

    def _use_order(self, flow: Flow) -> None:
        self._used.update(("order", name) for name in flow.sorted_by)

    def _add(self, kind: str, link: str, cause: str, effect: str, fix: str) -> None:
        self.job.findings.append(Finding(kind, link, cause, effect, fix))


def _is_entire(each: Input) -> bool:
    return each.after.method == "entire"
