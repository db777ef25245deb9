"""Every kind of instruction, constant and metadata survives renumbering."""

from pathlib import Path

import pytest

from tests.support.commands import run
from tests.support.ir import compile_bitcode, link_like_peer, modules

# Linked first, so that every id of the second module has to change.
SHIFTER = """
%first = type { half, [7 x i3] }
@zero = global %first zeroinitializer, section "one"
declare void @hook() gc "shadow-stack"
define void @shift(ptr %p) #0 {
  fence syncscope("other") seq_cst, !own !0
  call void @hook() [ "own"(i32 1) ]
  ret void
}
attributes #0 = { "key"="value" }
!0 = !{!"text"}
"""

EVERYTHING = r"""
%pair = type { i32, ptr }
@g = global i32 1, section "two", partition "part", code_model "large"
@tls = thread_local(initialexec) externally_initialized global i128 -170141183460469231731687303715884105727
@text = constant [5 x i8] c"te\FFt\00", no_sanitize_address
@floats = global { x86_fp80, <2 x double>, [2 x i64] } { x86_fp80 0xK3FFF8000000000000000, <2 x double> <double 1.5, double -2.0>, [2 x i64] [i64 -1, i64 -9223372036854775808] }
@exprs = global { i64, ptr, ptr, ptr, ptr, ptr } { i64 sub (i64 ptrtoint (ptr @g to i64), i64 ptrtoint (ptr @text to i64)), ptr getelementptr inbounds inrange(-4, 4) (i8, ptr @text, i64 4), ptr blockaddress(@flow, %second), ptr no_cfi @flow, ptr dso_local_equivalent @flow, ptr ptrauth (ptr @g, i32 1, i64 7) }
@resolved = ifunc void (), ptr @resolver
define ptr @resolver() prefix i32 5 prologue ptr @g { ret ptr blockaddress(@flow, %second) }
declare i32 @personality(...)
declare range(i128 1, 99999999999999999999999) i128 @varargs(ptr byval(%pair), ptr initializes((0, 4), (8, 12)), ...)
declare target("spirv.Image", float, 1, 2) @image()
declare i1 @llvm.type.test(ptr, metadata)
define i32 @flow(i32 %n, ptr %list, <2 x float> %v) gc "statepoint-example" personality ptr @personality {
entry:
  br label %late
early:
  %sum = add nsw i32 %defined.later, 1
  %neg = fneg fast <2 x float> %vector.later
  store i32 %defined.later, ptr %pointer.later
  %wide = call i128 (ptr, ptr, ...) %pointer.later(ptr byval(%pair) @g, ptr %pointer.later, i32 %defined.later, ptr @text) [ "tag"(ptr @g, i32 %defined.later, metadata !"note") ]
  switch i32 %sum, label %second [ i32 1, label %third  i32 77, label %late ]
late:
  %f = phi fast float [ 1.0, %entry ], [ %e, %early ]
  %defined.later = va_arg ptr %list, i32
  %pointer.later = alloca %pair, i32 %n
  %i = insertelement <2 x float> %v, float %f, i32 0
  %vector.later = shufflevector <2 x float> %i, <2 x float> poison, <2 x i32> <i32 1, i32 0>
  %e = extractelement <2 x float> %i, i32 1
  %x = cmpxchg weak ptr @g, i32 %n, i32 1 syncscope("agent") acq_rel monotonic
  %r = atomicrmw add ptr @g, i32 1 syncscope("singlethread") seq_cst
  %l = load atomic i32, ptr @g syncscope("wave") acquire, align 4, !range !0
  store atomic i32 %l, ptr @g syncscope("agent") release, align 4
  %p = insertvalue %pair undef, ptr @g, 1
  %q = extractvalue %pair %p, 1
  %t = call i1 @llvm.type.test(ptr %q, metadata !"class")
  %s = select i1 %t, ptr @g, ptr @text
  %z = freeze ptr %s
  %image = call target("spirv.Image", float, 1, 2) @image()
  %m = call fast float asm sideeffect "nop", "=r,r"(float %f)
  callbr void asm "", "r,!i"(ptr @g) to label %early [label %third]
second:
  invoke void @resolved() to label %third unwind label %pad
third:
  indirectbr ptr @g, [label %second]
pad:
  %caught = landingpad %pair cleanup catch ptr @g filter [1 x ptr] [ptr @text]
  resume %pair %caught
}
!0 = !{i32 0, i32 9}
!rare = !{!1, !2, !3, !4, !5, !6, !7, !8, !9, !11, !12}
!1 = !DIStringType(name: "s", stringLengthExpression: !DIExpression(DW_OP_constu, 18446744073709551615), size: 8)
!2 = !DIModule(scope: null, name: "M", configMacros: "-DX", includePath: "/i", apinotes: "n", file: !10, line: 3)
!3 = !DIMacroFile(line: 1, file: !10, nodes: !{!DIMacro(type: DW_MACINFO_define, line: 2, name: "A", value: "1")})
!4 = !DIObjCProperty(name: "p", file: !10, line: 1, setter: "s", getter: "g", attributes: 2, type: !1)
!5 = !DICommonBlock(scope: !2, declaration: null, name: "c", file: !10, line: 4)
!6 = !DIGenericSubrange(count: !DIExpression(DW_OP_constu, 2), lowerBound: !DIExpression(DW_OP_constu, 1), stride: !DIExpression(DW_OP_constu, 4))
!7 = !GenericDINode(tag: DW_TAG_entry_point, header: "h", operands: {!10, null})
!8 = !DIFixedPointType(name: "x", size: 32, encoding: DW_ATE_signed_fixed, kind: Rational, numerator: 3, denominator: 7)
!9 = !DISubrangeType(name: "r", file: !10, line: 2, size: 32, baseType: !8, lowerBound: i64 1, upperBound: i64 9, bias: i64 2)
!10 = !DIFile(filename: "f", directory: "d", checksumkind: CSK_MD5, checksum: "000102030405060708090a0b0c0d0e0f", source: "text")
!11 = !{!11, ptr @g}
!12 = !DIEnumerator(name: "big", value: 340282366920938463463374607431768211455, isUnsigned: true)
"""

HEADER = """
void note(const void *);
struct Guard { ~Guard() { note(this); } };
struct Shape { virtual int area() const { return 0; } int id; };
template <int N> struct Square : Shape { int area() const override { static int calls; return N * N + calls++; } };
inline int measure(const Shape &shape, int a, int b) { Guard guard; int sum = a + b; try { note(&shape); } catch (int code) { return code; } return shape.area(); }
"""


def test_every_kind_of_record():
    assert "callbr void asm" in link_like_peer(*modules(SHIFTER, EVERYTHING))


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "x86_64-pc-windows-msvc", "arm64-apple-macos12"])
@pytest.mark.parametrize("flags", [["-O0", "-fno-discard-value-names"], ["-O2", "-flto=thin"]], ids=["O0", "O2"])
def test_what_clang_writes(target, flags):
    inputs = [
        compile_bitcode(
            f"{name}.cpp",
            f"{HEADER} int {name}(int a) {{ return measure(Square<3>(), a, a * 2); }}",
            "-g",
            f"--target={target}",
            *flags,
        )
        for name in ("one", "two")
    ]
    assert link_like_peer(*inputs).count("!DICompileUnit(") == 2


def test_a_linked_program_runs():
    main = compile_bitcode(
        "main.cpp", f"{HEADER} int side(); int main() {{ return measure(Square<4>(), 1, 2) + side(); }}", "-g"
    )
    side = compile_bitcode(
        "side.cpp",
        f"{HEADER} int calls; void note(const void *) {{ if (++calls == 3) throw 5; }} int side() {{ return measure(Square<4>(), 0, 0); }}",
        "-g",
    )
    run("ferrule-ir-link", main, side, "-o", "all.bc")
    run("clang++", "all.bc", "-o", "program")
    run("./program", status=21)


def test_threads_do_not_change_the_output():
    filler = "x" * (3 << 20)
    inputs = modules(
        *(
            f'define ptr @f{n}() !note !0 {{ ret ptr @v }}\n@v = internal global i8 {n}\n!0 = !{{!"{filler}{n}"}}'
            for n in range(4)
        )
    )
    for threads in (1, 3):
        run("ferrule-ir-link", *inputs, "--threads", threads, "-o", f"{threads}.bc")
    assert Path("1.bc").read_bytes() == Path("3.bc").read_bytes()
    run("opt", "-passes=verify", "-disable-output", "3.bc")
