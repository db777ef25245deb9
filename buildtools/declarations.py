"""Derive each module's Cython declarations from its Python source.

Cython shares C-level names between modules only through `.pxd` files, which repeat every signature and
hide their contents from mypy and ruff. So that each name is written once, in Python, the build writes
those files. It stages two for each compiled module:

    span.pxd   constants, structs, class fields, signatures, and the bodies of inline functions
    span.py    the source less what moved to the .pxd, with every line at its original number
"""

import ast
import re
import textwrap
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

C_INTEGER = re.compile(r"u?int\d+_t|cython\.(bint|int)")
# A function without the GIL signals an exception with a value, and only then asks Python whether there is one.
# -1 is too common a result for that.
RAISED = {"int64_t": "-0x7FFFFFFFFFFFFFFF", "uint64_t": "0x7FFFFFFFFFFFFFFF"}
CANNOT_RAISE = "exceptval(check=False)"
NEVER_NEGATIVE = "exceptval(-1)"  # nobody need ask, so the C compiler knows that an error does not come back
GIL_MODULE = "ferrule.core.gil"  # every other module calls its functions in place of Python's, by their plain names


def decorators(node: ast.FunctionDef | ast.ClassDef) -> set[str]:
    return {ast.unparse(decorator).removeprefix("cython.") for decorator in node.decorator_list}


def is_struct(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and [ast.unparse(base) for base in node.bases] == ["NamedTuple"]


def is_c_class(node: ast.stmt) -> bool:
    return isinstance(node, ast.ClassDef) and "cclass" in decorators(node)


def is_c_function(node: ast.stmt) -> bool:
    return isinstance(node, ast.FunctionDef) and not decorators(node).isdisjoint({"cfunc", "ccall"})


class Module:
    def __init__(self, project: "Project", path: Path) -> None:
        self.project = project
        self.path = path
        self.name = ".".join(path.relative_to(project.root).with_suffix("").parts)
        self.text = path.read_text()
        self.body = ast.parse(self.text, path).body
        self.is_compiled = bool(re.search(r"^(import|from) cython\b", self.text, re.MULTILINE))

    def imports(self) -> Iterator[tuple[ast.ImportFrom, "Module"]]:
        for node in self.body:
            if isinstance(node, ast.ImportFrom) and node.module in self.project.modules:
                yield node, self.project.modules[node.module]

    @cached_property
    def constants(self) -> dict[str, int]:
        """The upper-case names that are set to an integer expression."""
        known = {
            alias.name: source.constants[alias.name]
            for node, source in self.imports()
            for alias in node.names
            if alias.name.isupper() and alias.name in source.constants
        }
        own: dict[str, int] = {}
        for node in self.body:
            if isinstance(node, ast.Assign) and (name := ast.unparse(node.targets[0])).isupper():
                names = {part.id for part in ast.walk(node.value) if isinstance(part, ast.Name)}
                if names <= known.keys() and type(value := eval(ast.unparse(node.value), dict(known))) is int:
                    known[name] = own[name] = value
        return own

    @cached_property
    def c_definitions(self) -> dict[str, ast.ClassDef | ast.FunctionDef]:
        return {
            node.name: node
            for node in self.body
            if self.is_compiled and isinstance(node, ast.ClassDef | ast.FunctionDef)
            if is_struct(node) or is_c_class(node) or is_c_function(node)
        }

    def is_c_name(self, name: str) -> bool:
        return name in self.c_definitions or name in self.constants


class Staging:
    """Splits one module into its declarations and the rest."""

    def __init__(self, module: Module) -> None:
        self.module = module
        self.lines = module.text.splitlines()
        self.declarations = ["cimport cython", "from libc.stdint cimport int64_t, uint64_t"]
        self.visible = dict(module.c_definitions)
        self.declare_constants()
        if module.is_compiled:
            self.move_imports()
            self.declarations += [
                f"cdef class {name}" for name, node in module.c_definitions.items() if is_c_class(node)
            ]
            for node in module.body:
                self.move(node)

    def replace(self, node: ast.stmt | ast.expr, text: str = "") -> None:
        """Replace the whole lines of a node, decorators included."""
        first = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
        last = node.end_lineno or first
        self.lines[first - 1 : last] = [text] + [""] * (last - first)

    def declare_constants(self) -> None:
        # Giving a literal as the C name makes a typed constant that needs no storage.
        for name, value in self.module.constants.items():
            kind, suffix = ("int64_t", "LL") if value < 1 << 63 else ("uint64_t", "ULL")
            self.declarations.append(f'cdef extern from *:\n    const {kind} {name} "({value}{suffix})"')

    def move_imports(self) -> None:
        for node, source in self.module.imports():
            names = [alias.name for alias in node.names]
            if shared := [name for name in names if source.is_c_name(name)]:
                self.declarations.append(f"from {source.name} cimport {', '.join(shared)}")
                self.visible |= {name: source.c_definitions[name] for name in shared if name in source.c_definitions}
                rest = ", ".join(name for name in names if name not in shared)
                self.replace(node, rest and f"from {source.name} import {rest}")

    def move(self, node: ast.stmt) -> None:
        match node:
            case ast.ImportFrom(module="typing"):
                self.replace(node)
            case ast.ImportFrom(module=str(name)) if name.startswith("cython.cimports."):
                names = ", ".join(alias.name for alias in node.names)
                self.declarations.append(f"from {name.removeprefix('cython.cimports.')} cimport {names}")
                self.replace(node)
            case ast.Assign(targets=[ast.Name(id=name)]) if name in self.module.constants:
                self.replace(node, f"globals()[{name!r}] = {name}")
            case ast.ClassDef() if is_struct(node):
                self.declarations.append(f"cdef struct {node.name}:")
                self.declarations += [self.field(part, "") for part in node.body if isinstance(part, ast.AnnAssign)]
                self.replace(node)
            case ast.ClassDef() if is_c_class(node):
                self.move_class(node)
            case ast.FunctionDef() if is_c_function(node):
                self.move_function(node)

    def move_class(self, node: ast.ClassDef) -> None:
        if "final" in decorators(node):
            self.declarations.append("@cython.final")
        bases = "".join(f"({ast.unparse(base)})" for base in node.bases)
        self.declarations += [f"cdef class {node.name}{bases}:", "    pass"]
        for decorator in node.decorator_list:
            self.replace(decorator)
        for part in node.body:
            if isinstance(part, ast.AnnAssign):
                self.declarations.append(
                    self.field(part, "cdef " if self.is_c_only(part.annotation) else "cdef public ")
                )
                self.replace(part, "    pass")
            elif isinstance(part, ast.FunctionDef) and is_c_function(part):
                self.move_function(part)

    def move_function(self, node: ast.FunctionDef) -> None:
        indent, marks = " " * node.col_offset, decorators(node)
        self.give_returns_a_value(node)
        parameters = ", ".join(
            argument.arg if argument.arg == "self" else f"{self.c_type(argument.annotation)} {argument.arg}"
            for argument in node.args.args
        )
        result, errors = self.result_of(node)
        keyword = ("cpdef" if "ccall" in marks else "cdef") + (" inline" if "inline" in marks else "")
        keyword += " public" if self.module.name == GIL_MODULE else ""
        signature = f"{indent}{keyword} {result} {node.name}({parameters}){errors}{' nogil' * ('nogil' in marks)}"
        body = self.lines[node.body[0].lineno - 1 : node.end_lineno]
        if "inline" in marks:
            self.declarations += [f"{signature}:", *body]
            self.replace(node)
        else:
            self.declarations.append(signature)
            self.replace(node)
            self.lines[node.lineno - 1] = f"{indent}def {node.name}({', '.join(a.arg for a in node.args.args)}):"
            self.lines[node.body[0].lineno - 1 : node.end_lineno] = body

    def returns_status(self, node: ast.FunctionDef) -> bool:
        marks = decorators(node)
        returns_nothing = node.returns is not None and ast.unparse(node.returns) == "None"
        return returns_nothing and "nogil" in marks and CANNOT_RAISE not in marks

    def give_returns_a_value(self, node: ast.FunctionDef) -> None:
        if self.returns_status(node):
            for part in ast.walk(node):
                if isinstance(part, ast.Return):
                    self.replace(part, textwrap.indent("return 0", " " * part.col_offset))

    def result_of(self, node: ast.FunctionDef) -> tuple[str, str]:
        """Return a function's C result type and its exception clause."""
        result = self.c_type(node.returns)
        if CANNOT_RAISE in decorators(node):
            return "void" if result == "object" else result, " noexcept"
        if self.returns_status(node):
            return "int", " except -1"
        if result == "cython.bint" or NEVER_NEGATIVE in decorators(node):
            return result, " except -1"
        if result in RAISED:
            return result, f" except? {RAISED[result]}"
        if self.is_c_only(node.returns):
            return result, " noexcept" if "nogil" in decorators(node) else " except *"
        return result, ""

    def field(self, node: ast.AnnAssign, prefix: str) -> str:
        return f"    {prefix}{self.c_type(node.annotation)} {ast.unparse(node.target)}"

    def c_type(self, annotation: ast.expr | None) -> str:
        name = ast.unparse(annotation) if annotation else ""
        return name if name in self.visible or name.startswith("cython.") or C_INTEGER.fullmatch(name) else "object"

    def is_c_only(self, annotation: ast.expr | None) -> bool:
        """Tell whether values of a type have no Python form."""
        name = self.c_type(annotation)
        return name.startswith("cython.p_") or (name in self.visible and is_struct(self.visible[name]))


class Project:
    def __init__(self, root: Path) -> None:
        self.root = root
        modules = (Module(self, path) for path in sorted(root.rglob("*.py")))
        self.modules = {module.name: module for module in modules}

    def compiled(self) -> list[Module]:
        return [module for module in self.modules.values() if module.is_compiled]

    def stage(self, folder: Path) -> None:
        files = {path: path.read_text() for path in self.root.rglob("*.pxd")}
        for module in self.modules.values():
            if module.path.name == "__init__.py":
                files[module.path] = ""
            elif module.is_compiled or module.constants:
                staging = Staging(module)
                files[module.path.with_suffix(".pxd")] = "\n".join([*staging.declarations, ""])
                if module.is_compiled:
                    files[module.path] = "\n".join([*staging.lines, ""])
        for path, text in files.items():
            write_if_changed(folder / path.relative_to(self.root), text)


def write_if_changed(path: Path, text: str) -> None:
    """Leave an equal file alone, since its time decides what is compiled again."""
    if not path.exists() or path.read_text() != text:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
