"""The dictionary against which the heads of bundles are compressed: names of streams, and of the usual sections.

It is part of the stored format, so not one byte of it may change. A name that it lacks only takes a little more room.
"""

SECTIONS = (
    b"\r.debug_abbrev\x0f.debug_rnglists\x0f.debug_loclists\x17.rela.debug_str_offsets\n.debug_str\x0f.debug_line_str"
    b"\x10.rela.debug_addr\x10.rela.debug_info\x10.rela.debug_line\x12.rela.debug_ranges\x0f.rela.debug_loc"
    b"\x13.rela.debug_aranges\x0f.note.GNU-stack\r.llvm_addrsig\x0e.rela.eh_frame\x11.rela.data.rel.ro\x0c.rela.rodata"
    b"\x10.rela.init_array\x11.gcc_except_table\x0e.rodata.str1.1\r.rodata.cst16\x0b.rela.text.\n.rela.text\x08.comment"
    b"\x06.group\x04.bss\x07.strtab\x07.symtab\t.shstrtab\n.rela.data"
)
STREAMS = (
    "comdat targets,plain targets,addends,files,file names,symbol rows,symbol values,symbol sections,associations,"
    "section rows,small sections,directives,members,glue,bytes,accelerator items,accelerator atoms,accelerator names,"
    "mach relocations 0,mach relocations 1,mach relocations 2,mach symbols 1,mach symbols 2,mach symbols 3,"
    "mach unwind 0,mach unwind 1,mach unwind 2,mach unwind 3,mach unwind 4,mach unwind 5,mach unwind 6,mach unwind 7,"
    "lists,escapes,addresses,siblings,run tokens,run near,run low,run high,runs,shifts,exceptions,name order,"
    "name prefixes,name placements,name referents,leftovers,plan,later plan,string offsets,unit headers,source files,"
    "expressions,section offsets,inner sizes,address indexes,location indexes,range indexes,location kinds,"
    "location codes,location starts,location ends,location bases,location expressions,range kinds,range codes,"
    "range starts,range ends,range bases,range expressions,line places,line advances,abbreviation codes,"
    "relocation targets,relocation places,relocation addends,elf symbols 1,elf symbols 2,elf symbols 3,elf symbols 4,"
    "elf symbols 5,elf symbols 6,elf sections 1,elf sections 2,elf sections 3,elf sections 4,elf sections 5,"
    "elf sections 6,elf sections 7,elf sections 8,elf sections 9,elf sections 10,elf sections 11,elf sections 12,"
    "elf sections 13,elf sections 14,elf sections 15,elf groups 0,code,data,line tables,frames"
)
VOCABULARY = SECTIONS + STREAMS.encode()
