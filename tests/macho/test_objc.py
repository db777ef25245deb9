"""Objective-C's stubs and metadata."""

import re
from pathlib import Path

import pytest

from tests.support.commands import write
from tests.support.macho import build, link, link_like_lld, stub
from tests.support.macho_images import dump, sections
from tests.support.macho_machine import execute

OBJC_RUNTIME = stub("/usr/lib/libobjc.dylib", "_objc_msgSend", "__objc_empty_cache", "'_OBJC_CLASS_$_Far'")


@pytest.mark.parametrize("form", ["-objc_stubs_fast", "-objc_stubs_small"])
def test_message_stubs_load_their_selectors(form):
    source = "@interface A\n- (int)size;\n@end\nint main(void) { return [(A *)1 size]; }"
    main = build("main.m", source, "-S")
    assembly = Path(main).read_text().replace("_objc_msgSend\n", '"_objc_msgSend$size"\n')
    send = build("send.c", "int objc_msgSend(void *self, const char *selector) { return selector[2]; }")
    link(build("main.s", assembly), build("more.s", 'b "_objc_msgSend$other"'), send, form)
    assert execute("out") == [ord("z")] and sections("out")["__DATA,__objc_selrefs"][1] == 16


def test_categories_are_merged():
    source = """
    __attribute__((objc_root_class)) @interface Near @end
    __attribute__((objc_root_class)) @interface Far @end
    @implementation Near - (void)base {} @end
    @implementation Near (One) - (void)one {} + (void)classy {} @end
    @implementation Far (Two) - (void)same {} @end
    @implementation Far (Three) - (void)same {} @end
    """
    arguments = "-dylib", build("a.m", source), write("libobjc.tbd", OBJC_RUNTIME), "-no_fixup_chains"
    link(*arguments)
    assert sections("out")["__DATA_CONST,__objc_catlist"][1] == 24
    link(*arguments, "-objc_category_merging")
    assert sections("out")["__DATA_CONST,__objc_catlist"][1] == 8
    methods = re.findall(r"imp .*?([-+]\[.*\])", dump("out", "--objc-meta-data"))
    assert methods == [
        "-[Near(One) one]",
        "-[Near base]",
        "+[Near(One) classy]",
        "-[Far(Three) same]",
        "-[Far(Two) same]",
    ]


METHODS = """
__attribute__((objc_root_class)) @interface A @end
@implementation A - (int)one { return 1; } - (int)two { return [self one]; } + (int)one { return 3; } @end
@implementation A (B) - (int)two { return 4; } + (void)load {} @end
@implementation A (C) + (void)load {} @end
"""


@pytest.mark.parametrize(
    ("arch", "flags"),
    [("arm64", []), ("x86_64", ["-no_fixup_chains", "-dead_strip"]), ("arm64_32", []), ("arm64", ["--icf=all"])],
)
def test_method_lists_become_relative(arch, flags):
    arguments = "-dylib", build("a.m", METHODS, arch=arch), write("libobjc.tbd", OBJC_RUNTIME), *flags
    (link if arch == "arm64_32" else link_like_lld)(*arguments, arch=arch)  # there, ld64.lld crashes
    assert sections("out")["__TEXT,__objc_methlist"][1] == 5 * 8 + 6 * 12
    link(*arguments, "-no_objc_relative_method_lists", arch=arch)
    assert "__TEXT,__objc_methlist" not in sections("out")


def test_conflicting_categories_are_reported():
    arguments = "-dylib", build("a.m", METHODS), write("libobjc.tbd", OBJC_RUNTIME)
    assert link(*arguments).err == ""
    assert link(*arguments, "--check-category-conflicts").err.splitlines() == [
        "ld64.ferrule: warning: method '-two' has conflicting definitions:",
        ">>> defined in category B from a.o",
        ">>> defined in class A from a.o",
    ]
