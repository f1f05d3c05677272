"""The frame, the colours and the drawing helpers that the charts share."""

from xml.etree.ElementTree import Element, SubElement

from callisto_dagster.render.formats.terminal import plain

# The picture has its own background, so it stays legible where a page's theme is not the system's.
_STYLE = """
svg{--paper:#fff;--rule:#dfe3ea;--ink:#1b2230;--soft:#566175;--old:#3b46c4;--new:#b3261e}
@media(prefers-color-scheme:dark){svg{--paper:#1a1f2c;--rule:#343c50;--ink:#e9edf5;--soft:#aab4c6;
--old:#aab3ff;--new:#ff9c94}}
text{font:11px system-ui,"DejaVu Sans",sans-serif;fill:var(--soft)}
.title{font-size:13px;font-weight:700;fill:var(--ink)}.end{text-anchor:end}.ink{fill:var(--ink)}
.paper{fill:var(--paper);stroke:var(--rule)}.rule{stroke:var(--rule)}
.version{stroke:var(--soft);stroke-dasharray:3 3}
.old{--tone:var(--old)}.new{--tone:var(--new)}
circle,.bar{fill:var(--tone)}.level{stroke:var(--tone);stroke-width:2;opacity:.45}
.preview{fill-opacity:.3;stroke:var(--tone)}
"""


def sheet(width: int, height: int, job: str, alt: str) -> Element:
    """An empty chart, with the job's name at its top."""
    size = {"width": str(width), "height": str(height), "viewBox": f"0 0 {width} {height}"}
    root = Element("svg", size, xmlns="http://www.w3.org/2000/svg", role="img")
    SubElement(root, "title").text = plain(alt).plain
    SubElement(root, "style").text = _STYLE
    add(root, "rect", "paper", x=0.5, y=0.5, width=width - 1, height=height - 1, rx=6)
    label(root, job if len(job) <= 80 else f"…{job[-79:]}", 16, 22, "title")
    return root


def add(root: Element, tag: str, classes: str, **numbers: float) -> Element:
    return SubElement(
        root, tag, {"class": classes} | {name: f"{round(n, 1):g}" for name, n in numbers.items()}
    )


def label(root: Element, words: str, x: float, y: float, classes: str = "") -> None:
    add(root, "text", classes, x=x, y=y).text = plain(words).plain
