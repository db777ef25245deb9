"""Following references back from a symbol to a root, and from an archive's member to the command line."""

from __future__ import annotations

import os
from functools import cached_property
from itertools import pairwise
from typing import Literal, NamedTuple

from ferrule.core.columns import Column32
from ferrule.core.errors import FerruleError
from ferrule.core.names import nearest_name
from ferrule.passes.chains import Chains
from ferrule.report.names import readable
from ferrule.report.why.matching import Matcher
from ferrule.report.why.program import Program, Symbol

Status = Literal["kept", "stripped", "imported", "undefined", "optimised away", "loaded", "not loaded"]
MOST_SEARCHED = 2000  # symbols of one section; finding the one at an offset takes a pass over its object


class Step(NamedTuple):
    """What the step before it "is": "referenced by", "in one section with", "attached to" or "loaded for" this."""

    relation: str
    symbol: str
    file: str
    line: str | None = None


class Chain(NamedTuple):
    steps: list[Step]
    end: str  # what the last step is, such as "the entry point"


class Explanation(NamedTuple):
    name: str
    status: Status
    file: str
    line: str | None = None
    kept: Chain | None = None
    kept_anyway: str = ""  # why it would be kept even without that chain
    loaded: Chain | None = None  # if the file came from an archive


class Answer(NamedTuple):
    explanations: list[Explanation]
    matches: int  # which may be more than were explained


def explain(program: Program, name: str, limit: int | None) -> Answer:
    matcher, explainer = Matcher(program, name), Explainer(program)
    if files := matcher.files():
        return Answer([*map(explainer.of_file, files[:limit])], len(files))
    if symbols := matcher.symbols():
        return Answer([*map(explainer.of_symbol, symbols[:limit])], len(symbols))
    names = [each.name.removeprefix(program.prefix) for each in program.symbols_with(os.fsencode(name[:2]))]
    near = nearest_name(os.fsencode(name), names)
    hint = f"; did you mean {readable(near)}?" if near else ""
    raise FerruleError(f"the link has no symbol and no loaded object named {name}{hint}")


class Explainer:
    def __init__(self, program: Program) -> None:
        self.program = program

    @cached_property
    def chains(self) -> list[Chains]:
        """A chain from the entry point or an export says more than a shorter one from something that is just kept."""
        required = Column32(self.program.roots.arena)
        required.extend([symbol.node for symbol, _ in self.program.required])
        return [Chains(self.program.graph, roots) for roots in (required, self.program.roots)]

    def text(self, name: bytes) -> str:
        return readable(name, self.program.prefix)

    def step_at(self, relation: str, node: int, offset: int) -> Step:
        program = self.program
        name = self.text(program.name_at(node, offset))
        return Step(relation, name, program.source_of(node), self.line_at(node, offset))

    def line_at(self, node: int, offset: int) -> str | None:
        """Line 0 is a compiler's way of saying that code belongs to no line."""
        line = self.program.line_at(node, offset)
        return line and line.removesuffix(":0")

    def of_file(self, file: int) -> Explanation:
        name = self.program.files[file]
        return Explanation(name, "loaded", name, loaded=self.load_chain(file) or Chain([], "on the command line"))

    def of_symbol(self, symbol: Symbol) -> Explanation:
        program, name, node = self.program, self.text(symbol.name), symbol.node
        if symbol.kind == "not loaded":
            return Explanation(name, symbol.kind, symbol.source)
        origin = program.origin_of(symbol)
        loaded = None if origin is None else self.load_chain(origin)
        if not node:
            kept = self.chain_through_uses(symbol)
            status: Status = "kept" if symbol.kind == "defined" else symbol.kind
            status = "not loaded" if status == "imported" and not kept else status
            return Explanation(name, status, symbol.source, kept=kept, loaded=loaded)
        line = self.line_at(node, symbol.offset)
        if not program.is_kept(node):
            return Explanation(name, "stripped", symbol.source, line, loaded=loaded)
        kept, anyway = self.keep_chain(node, name), program.not_stripping
        if kept is None and not anyway:
            kept = Chain([], program.root_reason(node))
        elif kept and not anyway and self.chains[1].to(node) == [node] and len(self.chains[0].to(node)) > 1:
            anyway = f"it is {program.root_reason(node)}"
        status = "imported" if symbol.kind == "imported" else "kept"
        return Explanation(name, status, symbol.source, line, kept, anyway, loaded)

    def chain_through_uses(self, symbol: Symbol) -> Chain | None:
        """For a symbol that is not in the graph."""
        program = self.program
        for required, reason in program.required:
            if required.name == symbol.name:
                return Chain([], f"needed as {reason}")
        uses = program.uses_of(symbol, None) if symbol.number else []
        uses = [use for use in uses if program.is_kept(use[0])]
        if not uses:
            return None
        use = min(uses, key=lambda use: [len(chains.to(use[0])) or program.graph.node_count for chains in self.chains])
        step = self.step_at("referenced by", *use)
        rest = self.keep_chain(use[0], step.symbol)
        return Chain([step, *rest.steps], rest.end) if rest else Chain([step], f"kept, as {program.not_stripping}")

    def keep_chain(self, node: int, name: str) -> Chain | None:
        nodes = self.chains[0].to(node) or self.chains[1].to(node)
        if not nodes:
            return None
        steps: list[Step] = []
        for target, referrer in pairwise(nodes):
            steps += self.steps_between(target, referrer, steps[-1].symbol if steps else name)
        name = steps[-1].symbol if steps else name
        reasons = {self.text(each.name): reason for each, reason in self.program.required if each.node == nodes[-1]}
        if not reasons:
            return Chain(steps, self.program.root_reason(nodes[-1]))
        steps += self.steps_within(nodes[-1], name, list(reasons))
        return Chain(steps, f"needed as {reasons[steps[-1].symbol if steps else name]}")

    def steps_between(self, target: int, referrer: int, name: str) -> list[Step]:
        offsets: dict[str, int] = {}
        for reference in sorted(self.program.references_of(referrer)):
            if reference.target == target:
                offsets.setdefault(self.text(reference.name), reference.offset)
        if not offsets:
            return [self.step_at("attached to", referrer, 0)]
        steps = self.steps_within(target, name, list(offsets))
        return [*steps, self.step_at("referenced by", referrer, offsets[steps[-1].symbol if steps else name])]

    def steps_within(self, node: int, name: str, goals: list[str]) -> list[Step]:
        """A linker keeps a section whole, so the way in may be another of its symbols, which need not use this one."""
        if name in goals:
            return []
        uses: dict[str, list[int]] = {}
        for reference in sorted(self.program.references_of(node)):
            if reference.target == node:
                uses.setdefault(self.text(reference.name), []).append(reference.offset)
        routes: dict[str, list[int]] = {name: []}
        for reached in (queue := [name]):
            if reached in goals:
                return [self.step_at("referenced by", node, offset) for offset in routes[reached]]
            for offset in uses.get(reached, ()) if len(queue) < MOST_SEARCHED else ():
                if (user := self.text(self.program.name_at(node, offset))) not in routes:
                    routes[user] = [*routes[reached], offset]
                    queue.append(user)
        return [Step("in one section with", goals[0], self.program.source_of(node))]

    def load_chain(self, file: int) -> Chain | None:
        program = self.program
        steps: list[Step] = []
        while load := program.load_of(file):
            if load.symbol:
                steps.append(Step("loaded for", self.text(load.symbol.name), program.files[file]))
            if load.symbol is None or load.referrer is None:
                return Chain(steps, load.reason)
            file = load.referrer
            uses = program.uses_of(load.symbol, program.code_of(file))
            unplaced = Step("referenced by", "something", program.files[file])
            steps.append(self.step_at("referenced by", *min(uses)) if uses else unplaced)
        return Chain(steps, "in an object on the command line") if steps else None
