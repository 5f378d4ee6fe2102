"""Finds the examples of the README and the manual, and runs them as a reader would."""

import doctest
import io
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
LANGUAGES = ("sh", "console", "python", "text")  # the last is for synopses and output, and does not run

# The pages show paths as if their reader were in this folder.
_SHOWN_FOLDER = "/home/me"
_TIMING = re.compile(r"[\d.,]+ (s|MB/s)\b")


@dataclass(frozen=True)
class Example:
    page: Path
    line: int
    language: str
    text: str

    @property
    def first_line(self):
        return self.text.partition("\n")[0]

    def __str__(self):
        return f"{self.page.name}, line {self.line}"


def examples(page):
    text = page.read_text()
    blocks = re.finditer(r"^( *)```(.*)\n((?s:.*?))^\1```$", text, re.MULTILINE)
    return [
        Example(page, text.count("\n", 0, block.start()) + 1, block[2], re.sub(f"(?m)^{block[1]}", "", block[3]))
        for block in blocks
    ]


def run(example, folder, names=None, env=None):
    """Python runs in this process, with `names` as its globals, so the caller must be in `folder`."""
    match example.language:
        case "python" if example.text.startswith(">>>"):
            _run_doctest(example, names)
        case "python":
            exec(compile("\n" * example.line + example.text, str(example.page), "exec"), names)
        case "sh":
            done = _bash(example.text, folder, env)
            assert done.returncode == 0, f"{example}: exit {done.returncode}\n{done.stdout[-6000:]}"
        case "console":
            for command, shown in re.findall(r"^\$ ((?:.*\\\n)*.*)\n((?:(?!\$ ).*\n)*)", example.text, re.MULTILINE):
                _run_and_compare(example, command, shown, folder, env)


def _bash(script, folder, env):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(["bash", "-ec", script], cwd=folder, env=env, text=True, timeout=900, **pipes)


def _run_and_compare(example, command, shown, folder, env):
    """`...` stands for any text, and times and rates may differ. Only a command that shows its message may fail."""
    done = _bash(command, folder, env)
    printed = done.stdout.replace(str(folder), _SHOWN_FOLDER)
    failure = f"{example}: `{command}` gave exit {done.returncode} and printed\n{printed}"
    assert done.returncode == 0 or re.search(r"^tera \w+: ", shown, re.MULTILINE), failure
    expected, actual = (_TIMING.sub(r"0 \1", text) for text in (shown, printed))
    assert doctest.OutputChecker().check_output(expected, actual, doctest.ELLIPSIS), failure


def _run_doctest(example, names):
    name = f"{example.page.name}:{example.line}"  # doctest finds the source of a function by its test's name
    test = doctest.DocTestParser().get_doctest(example.text, {}, name, str(example.page), example.line)
    test.globs = names  # not a copy, so that a later example sees what this one defines
    report = io.StringIO()
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.FAIL_FAST)
    assert not runner.run(test, out=report.write, clear_globs=False).failed, report.getvalue()
