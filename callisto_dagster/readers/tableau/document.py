"""Reads a Tableau file, packaged or not, into XML elements that know their line."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from xml.sax import SAXParseException
from xml.sax.handler import ContentHandler
from xml.sax.xmlreader import AttributesImpl, Locator

from defusedxml import DefusedXmlException, sax

from callisto_dagster.model import units
from callisto_dagster.readers.part import UnreadableError

MAX_XML_BYTES = 100 * 10**6
MAX_ELEMENTS = 1_000_000
MAX_DEPTH = 200

# While a feature is new, Tableau writes a name once for versions with it and once for those without.
_FEATURE = re.compile(r"_\.fcp\.\w+\.(true|false)\.\.\.")
# These hold only pictures and formatting, and are most of a large workbook.
_LEFT_OUT = frozenset(
    {
        "thumbnails",
        "windows",
        "style",
        "external",
        "zone-style",
        "devicelayouts",
        "semantic-values",
        "attributes",
    }
)
_SAVE_AGAIN = "Save it again from Tableau."


@dataclass(eq=False, slots=True)
class XmlElement:
    tag: str
    line: int
    attributes: dict[str, str]
    children: list["XmlElement"] = field(default_factory=list)
    pieces: list[str] = field(default_factory=list)

    def __getitem__(self, name: str) -> str:
        return self.attributes.get(name, "")

    @property
    def text(self) -> str:
        return "".join(self.pieces)

    def all(self, *path: str) -> list["XmlElement"]:
        found = [self]
        for tag in path:
            found = [child for one in found for child in one.children if child.tag == tag]
        return found

    def first(self, *path: str) -> "XmlElement | None":
        return next(iter(self.all(*path)), None)

    def text_of(self, tag: str) -> str:
        return found.text.strip() if (found := self.first(tag)) else ""

    def walk(self) -> Iterator["XmlElement"]:
        waiting = [self]
        while waiting:
            yield (element := waiting.pop())
            waiting += reversed(element.children)


class _LimitError(Exception):
    """Its text says which limit the file has passed."""


class _Builder(ContentHandler):
    def __init__(self) -> None:
        super().__init__()
        self.open = [XmlElement("", 0, {})]
        self._count = self._skipping = 0
        self._place: Locator | None = None

    def setDocumentLocator(self, locator: Locator) -> None:
        self._place = locator

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._count += 1
        if self._count > MAX_ELEMENTS:
            raise _LimitError(f"its XML has more than {MAX_ELEMENTS:,} elements")
        if len(self.open) + self._skipping > MAX_DEPTH:
            raise _LimitError(f"its XML nests more than {MAX_DEPTH} deep")
        tag = _current(name)
        if self._skipping or not tag or tag in _LEFT_OUT:
            self._skipping += 1
            return
        attributes = {known: value for key, value in attrs.items() if (known := _current(key))}
        element = XmlElement(tag, (self._place and self._place.getLineNumber()) or 1, attributes)
        self.open[-1].children.append(element)
        self.open.append(element)

    def endElement(self, name: str) -> None:
        if self._skipping:
            self._skipping -= 1
        else:
            self.open.pop()

    def characters(self, content: str) -> None:
        if not (self._skipping or self.open[-1].children):
            self.open[-1].pieces.append(content)


def _current(name: str) -> str:
    """The name without its feature's mark. Empty for the copy that is meant for earlier versions."""
    found = _FEATURE.match(name) if name[0] == "_" else None
    return name if found is None else name[found.end() :] if found[1] == "true" else ""


def read_document(content: bytes, path: str) -> XmlElement:
    """The `workbook` or `datasource` element. Raises UnreadableError."""
    if content.startswith(b"version https://git-lfs"):
        raise UnreadableError(path, "it is a Git LFS pointer", "Read a folder of the files as [[tableau]].")
    builder = _Builder()
    try:
        xml = _unpacked(content, path) if content[:2] == b"PK" or path.lower().endswith("x") else content
        if len(xml) > MAX_XML_BYTES:
            raise _LimitError(f"its XML is larger than {units.size(MAX_XML_BYTES)}")
        sax.parseString(xml.lstrip(), builder, forbid_dtd=True)
    except _LimitError as error:
        raise UnreadableError(path, str(error), "Split it, or review it yourself.") from None
    except DefusedXmlException:
        raise UnreadableError(path, "its XML has a DTD, which Tableau never writes", _SAVE_AGAIN) from None
    except SAXParseException as error:
        reason = f"it is not valid XML: {error.getMessage()}"
        raise UnreadableError(path, reason, _SAVE_AGAIN, error.getLineNumber(), is_malformed=True) from None
    except (LookupError, ValueError):
        raise UnreadableError(path, "its XML is in an encoding that cannot be read", _SAVE_AGAIN) from None
    root = builder.open[0].first("workbook") or builder.open[0].first("datasource")
    if root is None:
        raise UnreadableError(path, "its XML is neither a workbook nor a data source", _SAVE_AGAIN)
    return root


def _unpacked(content: bytes, path: str) -> bytes:
    """Only the one XML file is unpacked, and no further than the limit. Extracts stay packed."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            names = [name for name in archive.namelist() if name.lower().endswith((".twb", ".tds"))]
            if not names:
                raise UnreadableError(path, "the archive holds no .twb or .tds file", _SAVE_AGAIN)
            with archive.open(min(names, key=lambda name: name.count("/"))) as packed:
                return packed.read(MAX_XML_BYTES + 1)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError):
        raise UnreadableError(path, "it is not a whole zip archive, or is encrypted", _SAVE_AGAIN) from None
