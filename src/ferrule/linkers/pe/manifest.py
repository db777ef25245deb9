"""The application manifest: the privileges that a program asks for, the assemblies it needs, and what the user adds."""

from __future__ import annotations

from xml.dom import minidom
from xml.parsers.expat import ExpatError

from ferrule.core.errors import FerruleError, file_error
from ferrule.linkers.pe.options import Options

MAX_NESTING = 100
TEMPLATE = """\
<?xml version="1.0" standalone="yes"?>
<assembly xmlns="urn:schemas-microsoft-com:asm.v1"
          manifestVersion="1.0">
{}</assembly>
"""
PRIVILEGES = """\
  <trustInfo xmlns="urn:schemas-microsoft-com:asm.v3">
    <security>
      <requestedPrivileges>
         <requestedExecutionLevel level={} uiAccess={}/>
      </requestedPrivileges>
    </security>
  </trustInfo>
"""
DEPENDENCY = """\
  <dependency>
    <dependentAssembly>
      <assemblyIdentity {} />
    </dependentAssembly>
  </dependency>
"""
# There is at most one of each of these among its siblings, so two manifests' are combined. Others are listed.
SINGULAR = {
    "application",
    "assembly",
    "assemblyIdentity",
    "compatibility",
    "noInherit",
    "requestedExecutionLevel",
    "requestedPrivileges",
    "security",
    "trustInfo",
    "windowsSettings",
}


def make_manifest(options: Options) -> bytes:
    parts = []
    if options.manifest_privileges:
        settings = {"level": "asInvoker", "uiAccess": "false"} | attributes_in(
            options.manifest_privileges, "/MANIFESTUAC"
        )
        parts.append(PRIVILEGES.format(quoted(settings["level"]), quoted(settings["uiAccess"])))
    for dependency in dict.fromkeys(options.manifest_dependencies):
        attributes = attributes_in(dependency, "/MANIFESTDEPENDENCY").items()
        parts.append(DEPENDENCY.format(" ".join(f"{name}={quoted(value)}" for name, value in attributes)))
    own = TEMPLATE.format("".join(parts)).encode(errors="surrogateescape")
    if not options.manifest_inputs:
        return own
    documents = [read_manifest(path) for path in options.manifest_inputs]
    root = root_of(documents[0])
    for path, document in zip(options.manifest_inputs[1:], documents[1:], strict=True):
        merge(root, root_of(document), path)
    merge(root, root_of(minidom.parseString(own)), None)
    remove_indentation(root)
    return documents[0].toprettyxml("  ", encoding="UTF-8")


def remove_indentation(element: minidom.Element) -> None:
    for node in list(element.childNodes):
        if isinstance(node, minidom.Element):
            remove_indentation(node)
        elif isinstance(node, minidom.Text) and node.data.isspace():
            element.removeChild(node)


def attributes_in(text: str, flag: str) -> dict[str, str]:
    """The flag's value is XML attributes. Parsing them keeps it from being anything more."""
    try:
        element = root_of(minidom.parseString(f"<element {text} />"))
    except (ExpatError, UnicodeError) as error:
        raise FerruleError(f"{flag}: expected attributes such as name='value', but found {text}") from error
    return dict(element.attributes.items())


def quoted(value: str) -> str:
    return "'" + value.replace("&", "&amp;").replace("<", "&lt;").replace("'", "&apos;") + "'"


def root_of(document: minidom.Document) -> minidom.Element:
    assert document.documentElement, "a parsed document has a root"
    return document.documentElement


def read_manifest(path: str) -> minidom.Document:
    try:
        document = minidom.parse(path)
    except OSError as error:
        raise file_error("open", path, error) from error
    except (ExpatError, LookupError, ValueError) as error:  # the last two are about its encoding
        raise FerruleError(f"{path}: not well-formed XML: {error}") from error
    level = [root_of(document)]
    for _ in range(MAX_NESTING):
        level = [node for element in level for node in element.childNodes if isinstance(node, minidom.Element)]
    if level:
        raise FerruleError(f"{path}: elements are nested more than {MAX_NESTING} deep")
    return document


def merge(target: minidom.Element, source: minidom.Element, path: str | None) -> None:
    """`path` is None for the linker's own manifest, whose values give way to the user's."""
    for name, value in source.attributes.items():
        if not target.hasAttribute(name):
            if name != "xmlns":
                target.setAttribute(name, value)
        elif target.getAttribute(name) != value and path and not name.startswith("xmlns"):
            raise FerruleError(f"{path}: {name} of {source.localName} conflicts with another manifest's")
    siblings = [node for node in target.childNodes if isinstance(node, minidom.Element)]
    for child in [node for node in source.childNodes if isinstance(node, minidom.Element)]:
        twin = next((other for other in siblings if is_same_element(other, child)), None)
        if twin is not None:
            merge(twin, child, path)
        elif not any(other.toxml() == child.toxml() for other in siblings):
            child.setAttribute(f"xmlns:{child.prefix}" if child.prefix else "xmlns", child.namespaceURI or "")
            target.appendChild(child)


def is_same_element(left: minidom.Element, right: minidom.Element) -> bool:
    return left.localName == right.localName and left.localName in SINGULAR
