"""Joins a design's pins into links, and puts its stages in the order that rows flow."""

from collections import Counter
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from partitioners.datastage.exports.design import JobDesign, Pin, StageDesign, damaged
from partitioners.datastage.exports.job import distinct


@dataclass(slots=True)
class Wire:
    """`name` is the link's, with its source stage's before it where links share one."""

    name: str
    source: StageDesign
    output: Pin
    input: Pin


def wire_up(job: JobDesign) -> dict[StageDesign, list[Wire]]:
    """Each stage's inputs in port order. A link that was never attached is left out."""
    # A local container is both a stage and a view of the same name.
    for stage, name in zip(job.stages, distinct(stage.name for stage in job.stages), strict=True):
        stage.name = name
    outputs = {pin.id: (stage, pin) for stage in job.stages for pin in stage.outputs}
    input_ids = {pin.id for stage in job.stages for pin in stage.inputs}
    inputs: dict[StageDesign, list[Wire]] = {}
    for stage in job.stages:
        for pins, others in ((stage.inputs, outputs), (stage.outputs, input_ids)):
            for pin in pins:
                if pin.partner and pin.partner not in others:
                    if not any("Container" in each.type for each in job.stages):
                        raise damaged(job.place, f"the other end of the link {pin.link!r} of {job.name!r} is missing")
                    pin.partner = ""  # it may end inside the container
        inputs[stage] = [Wire(pin.link, *outputs[pin.partner], pin) for pin in stage.inputs if pin.partner]
    wires = [wire for each in inputs.values() for wire in each]
    if len({wire.name for wire in wires}) < len(wires):
        uses = Counter(wire.name for wire in wires)
        names = distinct(f"{wire.source.name}.{wire.name}" if uses[wire.name] > 1 else wire.name for wire in wires)
        for wire, name in zip(wires, names, strict=True):
            wire.name = name
    # A container's view is both the start and the end of the stages in it.
    before = {stage: [w.source for w in each if w.source.type != "ContainerView"] for stage, each in inputs.items()}
    try:
        return {stage: inputs[stage] for stage in TopologicalSorter(before).static_order()}
    except CycleError as error:
        raise damaged(job.place, f"the links of {job.name!r} form a loop at {error.args[1][0].name!r}") from None
