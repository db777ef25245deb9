"""The flags of link.exe and lld-link that need no code of their own."""

from ferrule.formats.pe import debug_directory, headers

# Flags that take nothing or `:no`, and the option or header bit that each sets.
SWITCHES = {
    "add-stdcall-alias": "add_stdcall_aliases",
    "auto-import": "auto_import",
    "brepro": "reproducible",
    "build-id": "build_id",
    "demangle": "demangle",
    "dll": "dll",
    "dynamicbase": "dynamic_base",
    "fat-lto-objects": "use_embedded_bitcode",
    "incremental": "incremental",
    "call-graph-profile-sort": "sort_by_call_graph",
    "kill-at": "kill_at",
    "largeaddressaware": "large_address_aware",
    "release": "write_checksum",
    "safeseh": "safe_handlers",
    "stdcall-fixup": "match_stdcall_names",
    "lld-allow-duplicate-weak": "allow_duplicate_weak",
    "lldsavetemps": "save_lto_objects",
    "lldmingw": "mingw",
    "nodbgdirmerge": "separate_debug_directory",
    "noentry": "no_entry",
    "runtime-pseudo-reloc": "pseudo_relocations",
    "warn-odr": "warn_odr",
    "wx": "warnings_are_errors",
}
DLL_CHARACTERISTICS = {
    "appcontainer": headers.IMAGE_DLLCHARACTERISTICS_APPCONTAINER,
    "highentropyva": headers.IMAGE_DLLCHARACTERISTICS_HIGH_ENTROPY_VA,
    "integritycheck": headers.IMAGE_DLLCHARACTERISTICS_FORCE_INTEGRITY,
    "noseh": headers.IMAGE_DLLCHARACTERISTICS_NO_SEH,
    "nxcompat": headers.IMAGE_DLLCHARACTERISTICS_NX_COMPAT,
    "tsaware": headers.IMAGE_DLLCHARACTERISTICS_TERMINAL_SERVER_AWARE,
}
INVERTED_DLL_CHARACTERISTICS = {
    "allowbind": headers.IMAGE_DLLCHARACTERISTICS_NO_BIND,
    "allowisolation": headers.IMAGE_DLLCHARACTERISTICS_NO_ISOLATION,
}
EXTENDED_DLL_CHARACTERISTICS = {
    "cetcompat": debug_directory.IMAGE_DLLCHARACTERISTICS_EX_CET_COMPAT,
    "cetcompatstrict": debug_directory.IMAGE_DLLCHARACTERISTICS_EX_CET_COMPAT_STRICT_MODE,
    "cetdynamicapisinproc": debug_directory.IMAGE_DLLCHARACTERISTICS_EX_CET_DYNAMIC_APIS_ALLOW_IN_PROC_ONLY,
    "cetipvalidationrelaxed": debug_directory.IMAGE_DLLCHARACTERISTICS_EX_CET_SET_CONTEXT_IP_VALIDATION_RELAXED_MODE,
    "hotpatchcompatible": debug_directory.IMAGE_DLLCHARACTERISTICS_EX_HOTPATCH_COMPATIBLE,
}
TOOLCHAIN = ("diasdkdir", "vctoolsdir", "vctoolsversion", "winsdkdir", "winsdkversion", "winsysroot")
PATHS = {
    "linkreprofullpathrsp": "input_list",
    "print-symbol-order": "symbol_order_output",
    "stub": "dos_stub",
    "vfsoverlay": "overlay_file",
    "call-graph-ordering-file": "call_graph_file",
    "lldltocache": "lto_cache",
    "lto-library": "lto_library",
    "manifestfile": "manifest_file",
    "profile-order": "profile_order",
    "pdbstripped": "stripped_pdb_path",
    "reproduce": "reproduction",
    "def": "definition_file",
    "implib": "import_library",
    "out": "output",
    "output-def": "output_definition_file",
    "pdb": "pdb_path",
    "pdbaltpath": "pdb_alternate_path",
    "pdbsourcepath": "pdb_source_path",
}
# These change nothing that ferrule writes. They tune another linker's speed, messages, checks or code generation,
# leave out what ferrule never writes, or concern inputs that it refuses.
WITHOUT_EFFECT = """
    cgthreads color-diagnostics editandcontinue emitpogophaseinfo emittoolversioninfo errorreport fastfail
    guardsym idlout ignoreidl ilk kernel lldignoreenv ltcg ltcgout maxilksize no-color-diagnostics nocoffgrpinfo noexp
    nologo novcfeature pdbcompress pdbtype prefetch-inputs throwingnew tlbid tlbout winmdfile
""".split()
OPTIMISATIONS_WITHOUT_EFFECT = "lbr ltonewpassmanager nolbr noltodebugpassmanager nowin98".split()
# These would change the output. Each is accepted only with `:no` or `:disable`, if it has such a form.
UNSUPPORTED = """
    arm64xsameaddress assemblydebug assemblymodule assemblyresource clrimagetype clrunmanagedcodecheck defarm64native
    delaysign dwodir keycontainer keyfile winmd
""".split()
