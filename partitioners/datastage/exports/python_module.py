"""Writes jobs' links as a Python module. An export's names appear only in string literals and comments."""

import keyword
import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import Any

from partitioners.datastage.exports.calls import Call, Variable, link_calls
from partitioners.datastage.exports.job import Job, JobLink, distinct
from partitioners.report.bars import printable

_WIDTH = 120
_HEAD = '''"""The partitioning and sorting of DataStage links, written by `tera datastage --python`.

Apply a link with `df.transform(link)`. The stages' own logic is NOT here: each job lists what is left to write.
"""

import partitioners as P

# The number of nodes that the jobs run on. None takes spark.sql.shuffle.partitions.
PARTITIONS = {partitions}


def partitions_for(rows):
    return PARTITIONS or int(rows.sparkSession.conf.get("spark.sql.shuffle.partitions"))
'''
_TAKEN = ("P", "PARTITIONS", "LINKS", "partitions_for", "int", "NotImplementedError")


def python_module(jobs: Sequence[Job], partitions: int | None = None) -> str:
    """A function for each link, named after its job too where there are several. `LINKS` has them by their names."""
    wanted = [_identifier(f"{job.name}_" * (len(jobs) > 1) + link.name) for job in jobs for link in job.links]
    names = iter(distinct([*_TAKEN, *wanted])[len(_TAKEN) :])
    parts, index = [_HEAD.format(partitions=partitions)], ["LINKS = {"]
    for job in jobs:
        parts.append("\n".join(_job_comments(job)) + "\n")
        index.append(f"    {_literal(job.name)}: {{")
        for link in job.links:
            name = next(names)
            parts.append("\n".join(_function(name, link, job)) + "\n")
            index.append(f"        {_literal(link.name)}: {name},")
        index.append("    },")
    return "\n\n".join([*parts, "\n".join([*index, "}"])])


def _job_comments(job: Job) -> Iterator[str]:
    yield from _comment(f"Job {job.name}")
    for title, lines in (("Not carried over:", job.not_carried_over), ("Not understood or not checked:", job.unknown)):
        yield from ["#", f"# {title}"] if lines else []
        for line in lines:
            yield from _comment(f"- {line}")


def _function(name: str, link: JobLink, job: Job) -> Iterator[str]:
    range_map = ", range_map" + "=None" * (not link.needs_range_map) if link.method == "range" else ""
    yield f"def {name}(rows{range_map}):"
    why = "" if link.problem else f": {'Auto; ' * link.is_auto}{link.reason}"
    yield from _comment(f"From {link.source} to {link.target}{why}.", "    ")
    for finding in job.findings:
        if finding.link == link.name:
            yield from _comment(f"FINDING: {finding.cause} {finding.effect} {finding.fix}", "    ")
    if link.is_reference and link.method == "entire":
        yield "    # This repeats the rows in every partition. P.lookup needs no copies: give it the rows as they are."
    if link.problem:
        yield f"    raise NotImplementedError({_literal(link.problem)})"
        return
    *first, last = [_source(call) for call in link_calls(link)] or ["rows"]
    if link.method != "same":
        yield "    partitions = partitions_for(rows)"
    yield from (f"    rows = {source}" for source in first)
    yield f"    return {last}"


def _source(value: Any) -> str:
    if isinstance(value, Variable):
        return value.name
    if not isinstance(value, Call):
        return _literal(value) if isinstance(value, str) else repr(value)
    function = f"P.{value.function}" if isinstance(value.function, str) else _source(value.function)
    options = [f"{name}={_source(each)}" for name, each in value.options.items()]
    return f"{function}({', '.join([*map(_source, value.arguments), *options])})"


def _literal(text: str) -> str:
    return repr(text) if '"' in text else f'"{repr(text)[1:-1]}"'


def _comment(text: str, indent: str = "") -> list[str]:
    if len(text) < _WIDTH - 6 and text.isprintable():
        return [f"{indent}# {text}"]
    return textwrap.wrap(printable(text), _WIDTH, initial_indent=f"{indent}# ", subsequent_indent=f"{indent}#   ")


def _identifier(name: str) -> str:
    plain = re.sub(r"\W+", "_", name, flags=re.ASCII)[:80]
    return plain if re.match("[A-Za-z]", plain) and not keyword.iskeyword(plain) else f"link_{plain}"
