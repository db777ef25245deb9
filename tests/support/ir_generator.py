"""Seeded modules that draw on one small stock of names, so that linking them meets every pairing of linkages."""

import random

NAMES = 10
STRUCTS = ["{ i32 }", "{ i32, ptr }", "<{ i8, i64 }>", "{ [3 x i16], double }"]
DEFINITIONS = ["weak", "weak_odr", "linkonce", "linkonce_odr", "internal", "private", "available_externally"]


def generate(seed, count):
    generator = random.Random(seed)
    return [ModuleGenerator(generator, number, count).text() for number in range(count)]


class ModuleGenerator:
    def __init__(self, generator, number, count):
        self.random = generator
        self.number = number
        self.count = count
        self.lines = [f"%s{index} = type {generator.choice(STRUCTS)}" for index in range(3)]
        self.functions = [f"f{index}" for index in range(NAMES) if generator.random() < 0.7] or ["f0"]
        self.variables = [f"v{index}" for index in range(NAMES) if generator.random() < 0.7] or ["v0"]
        self.aliasees = []

    def text(self):
        for name in self.variables:
            self.variable(name)
        for name in self.functions:
            self.function(name)
        if self.aliasees:
            self.lines.append(f"@a{self.number} = alias i8, ptr @{self.random.choice(self.aliasees)}")
        self.lines += [
            f"@llvm.global_ctors = appending global [1 x {{ i32, ptr, ptr }}] [{{ i32, ptr, ptr }} {{ i32 {self.number}, ptr @{self.random.choice(self.functions)}, ptr {self.random.choice(['null', self.pointer()])} }}]",
            f"define ptr @entry{self.number}() {{\n{self.body()}}}",
            "!llvm.module.flags = !{!0, !1, !2}\n!notes = !{!3, !4}",
            f'!0 = !{{i32 7, !"most", i32 {self.random.randrange(4)}}}\n!1 = !{{i32 8, !"least", i32 {self.random.randrange(4)}}}',
            f'!2 = !{{i32 6, !"all", !3}}\n!3 = !{{!"n{self.random.randrange(3)}"}}\n!4 = distinct !{{!4, i64 {self.number}}}',
        ]
        return "\n".join(self.lines)

    def pointer(self):
        return "@" + self.random.choice(self.functions + self.variables)

    def properties(self, name, *extra):
        """Return a linkage with what precedes the type, and a comdat; or None for a declaration."""
        if self.random.random() < 0.3:
            return None
        may_be_strong = int(name[1:]) % self.count == self.number or self.random.random() < 0.02
        linkage = self.random.choice([*DEFINITIONS, *extra, *[""] * 4 * may_be_strong])
        comdat = ""
        if linkage.startswith(("weak", "linkonce")) and self.random.random() < 0.4:
            comdat = f"comdat(${name})"
            self.lines.append(f"${name} = comdat any")
        if linkage not in ("available_externally", "common") and not comdat:
            self.aliasees.append(name)
        visibility = "" if linkage in ("internal", "private") else self.random.choice(["", "", "hidden", "protected"])
        return f"{linkage} {visibility}", comdat

    def unnamed(self):
        return self.random.choice(["", "unnamed_addr", "local_unnamed_addr"])

    def variable(self, name):
        properties = self.properties(name, "common")
        if properties is None:
            self.lines.append(
                f"@{name} = {self.random.choice(['external', 'extern_weak'])} {self.random.choice(['global', 'constant'])} %s{self.random.randrange(3)}"
            )
        elif properties[0].startswith("common"):
            self.lines.append(
                f"@{name} = {properties[0]} global %s{self.random.randrange(3)} zeroinitializer, align {1 << self.random.randrange(5)}"
            )
        else:
            content = f"{{ i32, ptr }} {{ i32 {self.number}, ptr getelementptr (i8, ptr {self.pointer()}, i64 {self.random.randrange(3)}) }}"
            self.lines.append(
                f"@{name} = {properties[0]} {self.unnamed()} global {content}{properties[1] and ', '}{properties[1]}"
            )

    def function(self, name):
        properties = self.properties(name)
        attributes = f"{self.unnamed()} {self.random.choice(['', 'nounwind', 'cold nocallback'])}"
        if properties is None:
            self.lines.append(f"declare ptr @{name}() {attributes}")
        else:
            self.lines.append(f"define {properties[0]} ptr @{name}() {attributes} {properties[1]} {{\n{self.body()}}}")

    def body(self):
        return f"""start:
  %slot = alloca %s{self.random.randrange(3)}
  store i32 {self.number}, ptr %slot, !mark{self.random.randrange(3)} !3
  br label %loop
loop:
  %seen = phi ptr [ {self.pointer()}, %start ], [ %got, %loop ]
  %got = call ptr @{self.random.choice(self.functions)}()
  %same = icmp eq ptr %seen, {self.pointer()}
  br i1 %same, label %loop, label %done
done:
  ret ptr %got
"""
