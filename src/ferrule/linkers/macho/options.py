"""What a link is asked to do. `flags` fills this in, and `defaults` settles what is left as None."""

from __future__ import annotations

from ferrule.formats.macho.constants import MH_EXECUTE

SectionName = tuple[bytes, bytes]


def or_standard_output(path: str) -> str:
    return "/dev/stdout" if path == "-" else path


class Input:
    """`kind` is file, library, framework or group. A group is objects that act as an archive."""

    def __init__(self, kind: str, name: str, *modes: str) -> None:
        self.kind = kind
        self.name = name
        self.modes = set(modes)  # of weak, needed, reexport, hidden, force, loader and automatic
        self.members: list[str] = []


class Options:
    output = "a.out"
    final_output = ""
    file_type = MH_EXECUTE
    platform = 0
    oldest_version = 0
    sdk_version = 0
    entry = b"_main"
    install_name: str | None = None
    current_version = 0
    compatibility_version = 0
    umbrella = ""
    client_name = ""
    undefined = "error"
    icf = "none"
    objc_stubs = "fast"
    oso_prefix = ""
    order_file = ""
    profile_order = ""
    map_file = ""
    dependency_info = ""
    header_padding = 32
    page_zero_size: int | None = None
    stack_size = 0
    threads: int | None = None
    error_limit = 20

    chained_fixups: bool | None = None
    init_offsets: bool | None = None
    data_const: bool | None = None
    pie: bool | None = None
    signs: bool | None = None
    encryptable: bool | None = None
    relative_method_lists: bool | None = None

    all_load = False
    loads_objc = False
    loads_swift = False
    dead_strip = False
    dead_strip_dylibs = False
    dead_strip_duplicates = False
    dead_strippable = False
    export_dynamic = False
    flat_namespace = False
    interposable = False
    extension_safe = False
    architecture_errors_fatal = False
    fatal_warnings = False
    hides_warnings = False
    demangles = False
    pads_for_install_names = False
    searches_dylibs_first = False
    searches_system = True
    implicit_dylibs = True
    auto_links = True
    strict_auto_link = False
    merges_strings = True
    merges_string_tails = False
    separates_strings = False
    merges_categories = False
    applies_hints = True
    sorts_by_calls: bool | None = None  # unless another ordering is asked for
    startup_sort = "none"
    startup_profile = ""
    compression_sort = "none"
    compresses_startup = False
    explains_ordering = False
    symbol_order_file = ""
    shortens_binds = False
    checks_categories = False
    traces_search = False
    needs_exact_subtype = False
    warns_of_install_name = False
    time_trace: str | None = None
    reproduce = ""
    function_starts = True
    data_in_code = True
    uuid = True
    debug_map = True
    records_times = False
    incremental: bool | None = None  # what the flags say
    relinks = False
    keeps_folded_stabs = False
    keeps_private_externs = False
    lists_locals = True
    warns_of_duplicate_rpaths = True
    traces_files = False
    explains_loads = False
    prints_times = False

    lto_library = ""
    lto_objects = ""
    lto_cache = ""
    lto_level = 2
    lto_code_level: int | None = None
    lto_jobs: int | None = None
    saves_temporaries = False

    def __init__(self) -> None:
        self.architectures: list[str] = []
        self.inputs: list[Input] = []
        self.other_platforms: dict[int, tuple[int, int]] = {}  # of a dylib for both macOS and Catalyst
        self.system_roots: list[str] = []
        self.library_paths: list[str] = []
        self.framework_paths: list[str] = []
        self.rpaths: list[str] = []
        self.clients: list[str] = []
        self.dyld_environment: list[str] = []
        self.ast_paths: list[str] = []
        self.sub_libraries: list[str] = []
        self.sub_umbrellas: list[str] = []
        self.ignored_auto_links: list[str] = []
        self.required: list[str] = []
        self.may_be_undefined: list[str] = []
        self.why_live: list[str] = []
        self.aliases: list[tuple[bytes, bytes]] = []
        self.exported: list[str] | None = None
        self.unexported: list[str] = []
        self.kept_locals: list[str] | None = None
        self.stripped_locals: list[str] = []
        self.created_sections: list[tuple[SectionName, str | None]] = []
        self.section_names: dict[SectionName, SectionName] = {}
        self.segment_names: dict[bytes, bytes] = {}
        self.section_alignments: dict[SectionName, int] = {}
        self.protections: dict[bytes, tuple[int, int]] = {}
        self.llvm_flags: list[str] = []
        self.lto_cache_policy: dict[str, int] = {}
        self.text_inputs: list[str] = []
        self.command_line: list[str] = []

    def asks_for_order(self) -> bool:
        return bool(self.order_file or self.profile_order) or not self.startup_sort == self.compression_sort == "none"
