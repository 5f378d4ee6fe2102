"""Times `tera datastage` on 100 MB of one small job, repeated. Usage: python -m benchmarks.exports FOLDER"""

from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmarks.harness import run_cases, tera
from tests.datastage.exports import builder

NBYTES, RUNS = 100_000_000, 3


def write_export(path: Path) -> int:
    """Says how many jobs it holds. An .isx counts as unpacked."""
    job = builder.load_sales()
    if path.suffix == ".isx":
        text = builder.pjb(job)
        names = [f"Job{number:06}" for number in range(NBYTES // len(text))]
        path.write_bytes(builder.archive({f"{name}.pjb": text.replace(job.name, name) for name in names}))
        return len(names)
    whole = builder.write(path, job).read_bytes()
    start = whole.index(b"<Job " if path.suffix == ".xml" else b"BEGIN DSJOB")
    end = whole.index(b"<ParameterSets>") if path.suffix == ".xml" else len(whole)
    jobs = [whole[start:end].replace(job.name.encode(), b"Job%06d" % n) for n in range(NBYTES // (end - start))]
    path.write_bytes(b"".join([whole[:start], *jobs, whole[end:]]))
    return len(jobs)


def small_jobs(folder: Path) -> Iterator[Sequence[object]]:
    for format in builder.FORMATS:
        jobs, runs = write_export(path := folder / f"export.{format}"), []
        for _ in range(RUNS):
            runs.append(tera("datastage", path))
            if len(runs[-1].result["jobs"]) != jobs:
                raise RuntimeError(f"Not all {jobs} jobs of {path} were read.")
        yield format, jobs, min(run.process_seconds for run in runs), max(run.process_seconds for run in runs)


if __name__ == "__main__":
    run_cases(__doc__, ["format", "jobs", "least seconds", "most seconds"], [small_jobs])
