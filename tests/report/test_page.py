import json
import os
import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pytest

pytest.importorskip("matplotlib")

from partitioners.report.page import MOST_TABLE_ROWS, render_page

MARKUP = "</code><script>document.title='x'</script><img src=x> & \"$a^$\" Zürich"
RESULT = {
    "job": "sort",
    "seconds": 3.5,
    "rows": 1000,
    "bytes": 100_000,
    "output": f"/data/{MARKUP}",
    "partition_rows": [200, 700, 100, 0],
    "partition_seconds": [0.5, 0.25, 1.5, 0],
    "phases": {"sample": 1.0, "sort": 3.0},
    "sampled_keys": 500,
    "heaviest_keys": [{"key": MARKUP, "share": 0.7}, {"key": "\x00\udcff", "share": 0.01}],
}


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.links = [], [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name.endswith(("href", "src"))]

    def handle_data(self, text):
        self.texts.append(text)


def check_result_is_shown(page):
    assert {MARKUP, f"/data/{MARKUP}", r"\x00\udcff", "70%", "3.00 s (75%)", "2.80"} <= set(page.texts)
    assert "Partition 1 has the most, 700. The fewest is 0." in page.texts
    assert "Partition 2 took the longest, 1.50 s." in page.texts
    assert page.tags.count("svg") == 3
    assert not {"script", "img"} & set(page.tags)
    assert all(link.startswith("#") for link in page.links)


def test_the_page_shows_the_result_and_keys_stay_text():
    html = render_page(RESULT)
    assert html.encode().startswith(b"<!doctype html>")
    check_result_is_shown(Page(html))


def test_counted_keys_are_shown_as_shares():
    page = Page(render_page({"job": "repartition", "rows": 8, "heaviest_keys": [{"key": "'a'", "rows": 2}]}))
    assert "25%" in page.texts


@pytest.mark.parametrize("rows", [[0], [0, 0, 0], [5]])
@pytest.mark.filterwarnings("error::UserWarning")
def test_hardly_any_data(rows):
    result = {"job": "sort", "rows": sum(rows), "partition_rows": rows, "phases": {"sort": 0.0}, "heaviest_keys": []}
    assert Page(render_page(result)).tags.count("svg") == 2


def test_the_page_stays_small_and_still_names_the_largest_partition():
    rows = [1000 + index % 7 for index in range(200_000)]
    rows[123_456] = 9999
    html = render_page(RESULT | {"partition_rows": rows, "partition_seconds": [count / 1e3 for count in rows]})
    assert len(html) < 400_000
    assert html.count("<tr>") < MOST_TABLE_ROWS + 10
    assert "<td>123,456</td><td>9,999</td>" in html


def test_without_the_extra_importing_names_the_remedy():
    program = "import sys; sys.modules['matplotlib'] = None; import partitioners.report.page"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "UsageError: --report needs Matplotlib" in done.stderr


@pytest.mark.slow
def test_a_job_writes_its_page(tmp_path):
    command = ["tera", "benchmark", "1MB", "--partitions", "3", "--report", "page.html", "--json"]
    result = json.loads(subprocess.check_output(command, cwd=tmp_path))
    page = Page((tmp_path / "page.html").read_text())
    assert {"valid", "generate", *(f"{rows:,}" for rows in result["partition_rows"])} <= set(page.texts)
    assert page.tags.count("svg") == 4


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_in_a_browser(tmp_path):
    (tmp_path / "page.html").write_text(render_page(RESULT))
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND", *["--no-sandbox"] * (os.geteuid() == 0)]
    command = ["chromium", *flags, "--enable-logging=stderr", "--dump-dom", (tmp_path / "page.html").as_uri()]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=True)
    assert "<title>tera sort</title>" in done.stdout
    assert "CONSOLE" not in done.stderr
    check_result_is_shown(Page(done.stdout))
