"""Linking LLVM modules, and comparing what a module means regardless of how it numbers things."""

import hashlib
import re
from collections import Counter
from pathlib import Path

from tests.support.commands import run, write

LOCAL_LINKAGE = re.compile(r"(?:define |\S+ = )(?:internal|private) ")
GLOBAL = re.compile(r'@(?:"[^"]*"|[-\w$.]+)')
TOKEN = re.compile(rf'c"[^"]*"|{GLOBAL.pattern}|%(?:"[^"]*"|[-\w$.]+)|"[^"]*"|!\d+|#\d+| *; preds = .*')
NODE = re.compile(r'"[^"]*"|!\d+')
NODE_DEPTH = 3


def assemble(name, text):
    write(f"{name}.ll", text)
    run("llvm-as", f"{name}.ll", "-o", f"{name}.bc")
    return f"{name}.bc"


def modules(*texts):
    return [assemble(chr(ord("a") + number), text) for number, text in enumerate(texts)]


def compile_bitcode(name, source, *flags):
    output = Path(name).with_suffix(".bc").name
    run("clang", "-c", "-emit-llvm", *flags, write(name, source), "-o", output)
    return output


def disassemble(path):
    """Left to itself, opt would merge debug types as it reads, and only warn of broken debug information."""
    result = run("opt", "-S", "-passes=verify", "--disable-debug-info-type-map", path)
    assert "debug info" not in result.err, result.err
    return result.out


def link(*arguments):
    """Return the verified result as text."""
    run("ferrule-ir-link", *arguments, "-o", "out.bc")
    return disassemble("out.bc")


def link_error(*arguments):
    result = run("ferrule-ir-link", *arguments, "-o", "failed.bc", status=1)
    assert not Path("failed.bc").exists()
    return result.err


def link_like_peer(*arguments):
    """Link, and check that llvm-link gives the same module, or fails too. Return the text, or None."""
    if run("llvm-link", *arguments, "-o", "peer.bc", status=None).status:
        assert link_error(*arguments)
        return None
    text = link(*arguments)
    assert Meaning(text).differences(Meaning(disassemble("peer.bc"))) == {}
    return text


class Meaning:
    """A module's globals, bodies and composite types, with each struct, attribute group and node replaced by content.

    Linkers number the local symbols whose names clash, so those are compared without their numbers.
    """

    def __init__(self, text):
        lines = text.split("\n")
        self.structs = dict(line.split(" = type ", 1) for line in lines if line.startswith("%"))
        self.groups = dict(line[11:].split(" = ", 1) for line in lines if line.startswith("attributes #"))
        self.nodes = dict(line.split(" = ", 1) for line in lines if line[:1] == "!" and line[1].isdigit())
        self.locals = {GLOBAL.search(line)[0] for line in lines if LOCAL_LINKAGE.match(line)}
        self.known = {}
        self.digests = {}
        self.items = Counter()
        body = []
        for line in lines:
            if body or line.startswith("define "):
                body.append(self.normalised(line))
                if line == "}":
                    self.items["\n".join(body)] += 1
                    body = []
            elif line.startswith(("@", "declare ", "$", "module asm", "target ")) or re.match(r"!\D", line):
                self.items[self.normalised(line)] += 1
        self.composites = Counter(
            self.node(name, 2) for name, node in self.nodes.items() if "DICompositeType(" in node[:30]
        )

    def normalised(self, text):
        return TOKEN.sub(lambda token: self.replacement(token[0]), text)

    def replacement(self, token):
        if token in self.structs:
            if token not in self.known:
                self.known[token] = digest(self.normalised(self.structs[token]))
            return self.known[token]
        if token in self.nodes:
            return self.node(token, NODE_DEPTH)
        if token in self.locals:
            return re.sub(r'(\.\d+)+(?="?$)|(?<=^@)\d+$', "", token)
        return "" if token.lstrip().startswith(";") else self.groups.get(token, token)

    def node(self, name, depth):
        if depth == 0 or name not in self.nodes:
            return "!" if name in self.nodes else name
        if (name, depth) not in self.digests:
            text = NODE.sub(lambda token: self.node(token[0], depth - 1), self.nodes[name])
            self.digests[name, depth] = digest(self.normalised(text) if "@" in text or "%" in text else text)
        return self.digests[name, depth]

    def differences(self, other):
        sides = {
            "only here": self.items - other.items,
            "only there": other.items - self.items,
            "types only here": self.composites - other.composites,
            "types only there": other.composites - self.composites,
        }
        return {side: list(items) for side, items in sides.items() if items}


def digest(text):
    return f"<{hashlib.blake2b(text.encode(), digest_size=6).hexdigest()}>"
