"""What to link and how. flags.py fills this in from a command line."""

from __future__ import annotations

from ferrule.formats.pe.headers import (
    IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA,
    IMAGE_DLLCHARACTERISTICS_NX_COMPAT,
    IMAGE_DLLCHARACTERISTICS_TERMINAL_SERVER_AWARE,
    IMAGE_SUBSYSTEM_UNKNOWN,
    PAGE_SIZE,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ferrule.formats.coff.export_list import ExportList

COMMAND_LINE = "the command line"  # in messages, where a file could be named instead
FOLD_NOTHING = "none"
FOLD_SAFE = "safe"  # only what the address-significance tables allow
FOLD_ALL = "all"  # also code whose address is taken


class Input:
    def __init__(self, path: str, *, whole_archive: bool = False, lazy: bool = False, flags_before: int = 0) -> None:
        self.path = path
        self.whole_archive = whole_archive
        self.lazy = lazy  # an object that counts as a library's member
        self.flags_before = flags_before  # its place in `Options.command_line`


class Options:
    """None stands for a default that depends on other options or on the inputs."""

    def __init__(self) -> None:
        # Inputs
        self.inputs: list[Input] = []
        self.library_paths: list[str] = []
        self.system_library_paths: list[str] = []  # from LIB
        self.toolchain: dict[str, str] = {}  # /WINSYSROOT and its kin, by name
        self.overlay_file: str | None = None
        self.default_libraries: list[str] = []
        self.excluded_libraries: list[str] = []
        self.use_default_libraries = True
        self.whole_archives: list[str] = []
        self.all_archives_whole = False
        self.definition_file: str | None = None
        self.machine: int | None = None

        # Symbols
        self.entry: bytes | None = None
        self.no_entry = False
        self.required_symbols: list[bytes] = []
        self.optional_symbols: list[bytes] = []  # kept if any input has them
        self.required_patterns: list[bytes] = []
        self.alternate_names: dict[bytes, bytes] = {}
        self.common_alignments: dict[bytes, int] = {}
        self.required_matches: dict[str, tuple[str, str]] = {}  # for a key, its value and who gave it
        self.wrapped_symbols: list[bytes] = []
        self.delay_loaded: list[bytes] = []  # in lower case
        self.can_unload_delayed = False
        self.allow_undefined = False
        self.allow_duplicates = False
        self.allow_duplicate_weak: bool | None = None

        # Exports
        self.exports: list[str] = []  # as /EXPORT spells them
        self.export_list: ExportList | None = None  # those and the .def file's, once they have been read
        self.export_all: bool | None = None
        self.excluded_exports: list[bytes] = []
        self.excluded_export_libraries: list[str] = []
        self.add_stdcall_aliases = False  # export x86 functions both with and without their `@N`
        self.kill_at = False  # export x86 functions without their `@N`
        self.import_name: str | None = None  # of the DLL, in its import library

        # MinGW's conventions
        self.mingw = False
        self.auto_import: bool | None = None
        self.match_stdcall_names: bool | None = None
        self.pseudo_relocations: bool | None = None

        # Sections
        self.strip_unreferenced: bool | None = None
        self.fold: str | None = None
        self.merge_string_tails: bool | None = None
        self.section_order_file: str | None = None
        self.order_file: str | None = None
        self.profile_order: str | None = None
        self.call_graph_file: str | None = None
        self.sort_by_call_graph = True
        self.function_padding: int | None = 0
        self.merges: dict[bytes, bytes] = {}
        self.section_attributes: dict[bytes, str] = {}  # in the letters of /SECTION
        self.section_alignment = PAGE_SIZE
        self.file_alignment = 512

        # Link-time optimisation
        self.lto_library: str | None = None
        self.lto_level = 2
        self.lto_code_level: int | None = None
        self.lto_jobs: int | None = None
        self.lto_cache: str | None = None
        self.lto_cache_policy: dict[str, int] = {}
        self.save_lto_objects = False
        self.use_embedded_bitcode = False  # of objects compiled with -ffat-lto-objects
        self.llvm_flags: list[str] = []

        # Headers
        self.dll = False
        self.driver = False
        self.dos_stub: str | None = None
        self.image_base: int | None = None
        self.relocatable = True
        self.dynamic_base: bool | None = None
        self.subsystem = IMAGE_SUBSYSTEM_UNKNOWN
        self.subsystem_version: tuple[int, int] | None = None
        self.os_version: tuple[int, int] | None = None
        self.image_version = (0, 0)
        self.stack = (1 << 20, PAGE_SIZE)  # reserve and commit
        self.heap = (1 << 20, PAGE_SIZE)
        self.large_address_aware: bool | None = None
        self.characteristics = 0
        self.dll_characteristics = (
            IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA
            | IMAGE_DLLCHARACTERISTICS_NX_COMPAT
            | IMAGE_DLLCHARACTERISTICS_TERMINAL_SERVER_AWARE
        )
        self.extended_characteristics = 0
        self.safe_handlers: bool | None = None
        self.guard: list[str] = []  # which of "cf", "longjmp" and "ehcont"
        self.dependent_load_flags = 0
        self.write_checksum = False
        self.time_stamp: int | None = None
        self.reproducible = False  # a hash of the image stands in for the time

        # Resources
        self.allow_duplicate_resources = False
        self.manifest: str | None = None  # "no", "file" or "embed"
        self.manifest_id: int | None = None
        self.manifest_file: str | None = None
        self.manifest_privileges = "level='asInvoker'"  # XML attributes, like each dependency
        self.manifest_dependencies: list[str] = []
        self.manifest_inputs: list[str] = []

        # Debug information
        self.debug = False
        self.write_pdb = False
        self.keep_dwarf = False
        self.write_symbol_table = False
        self.build_id: bool | None = None
        self.separate_debug_directory = False
        self.pdb_path: str | None = None
        self.pdb_alternate_path: str | None = None  # what the image records instead of the real path
        self.pdb_source_path: str | None = None  # what relative paths are taken from, instead of the current folder
        self.pdb_page_size = 4096  # at least
        self.stripped_pdb_path: str | None = None
        self.natvis_files: list[str] = []
        self.pdb_streams: dict[bytes, str] = {}  # files to store, by the name of their stream
        self.command_line: list[str] = []  # for the PDB to record

        # Outputs. An empty path asks for the usual name, beside the image.
        self.output: str | None = None
        self.import_library: str | None = None
        self.write_import_library: bool | None = None
        self.incremental: bool | None = None  # what the flag says
        self.relinks = False
        self.keep_unchanged_import_library = False
        self.output_definition_file: str | None = None
        self.reproduction: str | None = None
        self.input_list: str | None = None
        self.symbol_order_output: str | None = None
        self.time_trace: str | None = None
        self.map_file: str | None = None
        self.map_exports = False
        self.section_map_file: str | None = None

        # The run itself
        self.threads: int | None = None
        self.warnings: list[str] = []  # about the flags themselves, still to be given
        self.count_type_usage = False
        self.warn_odr = False
        self.demangle = True
        self.warnings_are_errors = False
        self.ignored_warnings: list[int] = []
        self.error_limit = 20

    def copy(self) -> Options:
        """The objects' directives change options, which the caller should not see."""
        twin = Options()
        vars(twin).update(
            {name: item.copy() if isinstance(item, list | dict) else item for name, item in vars(self).items()}
        )
        return twin
