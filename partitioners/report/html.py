"""The frame and the parts that every HTML page shares."""

from collections.abc import Iterable
from html import escape

from partitioners.report.bars import printable

_POLICY = "default-src 'none'; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.5 system-ui, sans-serif; color: #1d2733; background: #fff; max-width: 58rem; margin: 2rem auto;
       padding: 0 1rem }
h1 { margin-bottom: 0 }
h2 { font-size: 1.1rem; margin: 2rem 0 .25rem }
p { margin: .25rem 0 }
svg { width: 100%; height: auto }
code { white-space: pre-wrap; overflow-wrap: anywhere }
dl { display: flex; flex-wrap: wrap; gap: .75rem 2.5rem; margin: 1.5rem 0 }
dt { color: #566373; font-size: .85rem }
dd { margin: 0; font-size: 1.35rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .2rem .75rem; border-bottom: 1px solid #dde3ea; text-align: right }
th:first-child, td:first-child { text-align: left; padding-left: 0 }
td:has(div) { width: 40% }
#keys { width: 100% }
.fault { color: #a32b17; overflow-wrap: anywhere }
details { margin-top: 2rem }
"""


def html_page(title: str, body: str, style: str = "") -> str:
    """`title` and `body` are HTML already."""
    return (
        '<!doctype html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{title}</title>\n<style>{_STYLE}{style}</style>\n</head>\n<body>\n<h1>{title}</h1>\n{body}\n</body>\n</html>\n"
    )


def as_text(value: object) -> str:
    return escape(printable(str(value)))


def html_table(name: str, titles: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    """The cells are HTML already."""
    head = "".join(f"<th>{title}</th>" for title in titles)
    body = "\n".join("<tr>" + "".join(f"<td>{cell}</td>" for cell in row) + "</tr>" for row in rows)
    return f'<table id="{name}"><thead><tr>{head}</tr></thead><tbody>\n{body}\n</tbody></table>'
