"""Packs this package and its dependencies, without PySpark, into an archive for `spark-submit --archives`.

The files are those installed here, so that executors run the very versions that the driver does.
"""

import argparse
import compileall
import platform
import py_compile
import re
import shlex
import shutil
import sys
import tarfile
import tempfile
from collections.abc import Iterable
from importlib import metadata
from pathlib import Path

from partitioners.cli.tera import package_folder
from partitioners.errors import UsageError, describe
from partitioners.units import format_size

_FROM_SPARK = {"pyspark", "py4j"}
# Bytecode is made afresh. The rest is for building against a library, testing it, or Arrow Flight.
_UNNEEDED = re.compile(r"__pycache__/|^\.\./|^(numpy|pyarrow)/(.*/)?(tests|include|src)/|^pyarrow/[^/]*_flight")
_VERSION = f"{sys.version_info.major}.{sys.version_info.minor}"
# A virtual environment's interpreter is a link to a path that nodes may lack. This finds the node's own.
_LAUNCHER = """\
#!/bin/sh
root=$(cd "$(dirname "$0")/.." && pwd)
for python in ${{PARTITIONERS_PYTHON:-python{version} {here}}}; do
    if command -v "$python" >/dev/null; then
        PYTHONPATH="${{PYTHONPATH:+$PYTHONPATH:}}$root/lib" exec "$python" -S -B "$@"
    fi
done
echo "$(uname -n) has no python{version} for the packed environment. Install it, or name it in PARTITIONERS_PYTHON." >&2
exit 127
"""


def _distributions(names: Iterable[str]) -> dict[str, metadata.Distribution]:
    """The named distributions and all that they need, by their normal names."""
    found: dict[str, metadata.Distribution] = {}
    pending = [(name, True) for name in names]
    while pending:
        name, is_required = pending.pop()
        name = re.sub(r"[-_.]+", "-", name).lower()
        if name in found or name in _FROM_SPARK:
            continue
        try:
            found[name] = metadata.distribution(name)
        except metadata.PackageNotFoundError:
            if is_required:
                raise UsageError(f"{name} is not installed. Run: {sys.executable} -m pip install {name}") from None
            continue
        for requirement in found[name].requires or []:
            if not re.search(r"\bextra\s*==", requirement):
                # One with a condition was installed if the condition holds.
                pending.append((re.split(r"[^\w.-]", requirement)[0], ";" not in requirement))
    return found


def _copy_libraries(library: Path, extras: Iterable[str]) -> None:
    for name, distribution in _distributions(["partitioners", *extras]).items():
        if name != "partitioners":
            for file in distribution.files or []:
                if not _UNNEEDED.search(file.as_posix()):
                    (library / file).parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy(str(file.locate()), library / file)
    # In a checkout these lie apart, and its list of files holds only a pointer to them.
    ignored = shutil.ignore_patterns("__pycache__", "hadoop")
    shutil.copytree(Path(__file__).parents[1], library / "partitioners", ignore=ignored)
    for part in ("jobs", "conf"):
        shutil.copytree(package_folder(part), library / "partitioners" / part, ignore=ignored, dirs_exist_ok=True)


def pack(archive: Path, extras: Iterable[str] = ()) -> None:
    if not archive.name.endswith((".tar.gz", ".tgz")):
        raise UsageError(f"YARN unpacks an archive by its name, so {archive} must end in .tar.gz.")
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".pack-") as work:
        root, partial = Path(work, "root"), Path(work, "archive")
        _copy_libraries(root / "lib", extras)
        # YARN's copy is read-only, so without this every worker would compile NumPy again.
        unchecked = py_compile.PycInvalidationMode.UNCHECKED_HASH
        compileall.compile_dir(root / "lib", quiet=2, stripdir=str(root / "lib"), invalidation_mode=unchecked)
        (root / "bin").mkdir()
        here = shlex.quote(f"{sys.base_prefix}/bin/python{_VERSION}")
        (root / "bin" / "python").write_text(_LAUNCHER.format(version=_VERSION, here=here))
        (root / "bin" / "python").chmod(0o755)
        with tarfile.open(partial, "w:gz", compresslevel=1) as tar:
            for part in ("bin", "lib"):
                tar.add(root / part, part)
        partial.replace(archive)


def main() -> int:
    parser = argparse.ArgumentParser("scripts/pack", description=__doc__)
    parser.add_argument("archive", nargs="?", type=Path, default=Path("dist/partitioners.tar.gz"))
    parser.add_argument(
        "--with", dest="extras", action="append", default=[], metavar="NAME", help="another installed package"
    )
    args = parser.parse_args()
    try:
        pack(args.archive, args.extras)
    except UsageError as error:
        parser.error(str(error))
    except OSError as error:
        parser.exit(1, f"{parser.prog}: {describe(error)}\n")
    print(args.archive)
    print(
        f"Packed {format_size(args.archive.stat().st_size)}. Each node needs {platform.system()} on "
        f"{platform.machine()}, and python{_VERSION} on its PATH or at {sys.base_prefix}/bin, with no packages.\n"
        f"Use it with: tera JOB ... --master yarn --environment {args.archive}",
        file=sys.stderr,
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
