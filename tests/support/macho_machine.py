"""Running Mach-O programs in Unicorn. LIEF reads them, so this loader shares no code with ferrule.

The only system calls are `report(int)`, which records a number, and what finds a thread-local variable.
"""

import lief
import unicorn
from unicorn import arm64_const, arm_const, x86_const

PAGE = 0x4000
SYSTEM = {"_report": 0x1000, "__tlv_bootstrap": 0x1010, "dyld_stub_binder": 0x1020}
EXIT = 0x1100
STACK_TOP = 0x7000_0000
SLIDE = 0x1000_0000
ARM64 = (
    unicorn.UC_ARCH_ARM64,
    unicorn.UC_MODE_ARM,
    b"\xc0\x03\x5f\xd6",
    *[arm64_const.UC_ARM64_REG_X0] * 2,
    arm64_const.UC_ARM64_REG_SP,
    arm64_const.UC_ARM64_REG_LR,
)
# Unicorn's names for it, a return instruction, and the registers of the argument, result, stack and return address.
PROCESSORS = {
    "arm64": ARM64,
    "arm64_32": ARM64,
    "x86_64": (
        unicorn.UC_ARCH_X86,
        unicorn.UC_MODE_64,
        b"\xc3",
        x86_const.UC_X86_REG_RDI,
        x86_const.UC_X86_REG_RAX,
        x86_const.UC_X86_REG_RSP,
        None,
    ),
    "armv7": (
        unicorn.UC_ARCH_ARM,
        unicorn.UC_MODE_ARM,
        b"\x1e\xff\x2f\xe1",
        *[arm_const.UC_ARM_REG_R0] * 2,
        arm_const.UC_ARM_REG_SP,
        arm_const.UC_ARM_REG_LR,
    ),
}
TYPES = lief.MachO.Section.TYPE


class Machine:
    def __init__(self, arch):
        family, mode, returns, self.argument, self.result, self.stack, self.link = PROCESSORS[arch]
        self.cpu = unicorn.Uc(family, mode)
        self.word = 4 if arch in ("armv7", "arm64_32") else 8
        if arch == "armv7":
            self.cpu.reg_write(arm_const.UC_ARM_REG_C1_C0_2, 0xF << 20)  # switch on the floating-point unit
            self.cpu.reg_write(arm_const.UC_ARM_REG_FPEXC, 1 << 30)
        self.reports = []
        self.images = []
        self.cpu.mem_map(0, PAGE)
        self.cpu.mem_map(STACK_TOP - 16 * PAGE, 16 * PAGE)
        for address in SYSTEM.values():
            self.cpu.mem_write(address, returns)
        self.cpu.hook_add(unicorn.UC_HOOK_CODE, self.call_system, begin=min(SYSTEM.values()), end=max(SYSTEM.values()))

    def read(self, address, size=None):
        return int.from_bytes(self.cpu.mem_read(address, size or self.word), "little")

    def write(self, address, value):
        self.cpu.mem_write(address, value.to_bytes(self.word, "little"))

    def call_system(self, cpu, address, *_):
        argument = cpu.reg_read(self.argument)
        assert address != SYSTEM["dyld_stub_binder"], "lazy pointers are bound at load time"
        if address == SYSTEM["_report"]:
            self.reports.append(argument & 0xFFFF_FFFF)
            return
        image, slide = next(each for each in reversed(self.images) if each[0].imagebase + each[1] <= argument)
        data = min(
            s.virtual_address
            for s in image.sections
            if s.type in (TYPES.THREAD_LOCAL_REGULAR, TYPES.THREAD_LOCAL_ZEROFILL)
        )
        cpu.reg_write(self.result, data + slide + self.read(argument + 2 * self.word))

    def load(self, path):
        image = lief.parse(str(path))
        slide = SLIDE * (len(self.images) + 1)
        self.images.append((image, slide))
        self.images.sort(key=lambda each: each[0].imagebase + each[1])
        for segment in image.segments:
            if segment.name != "__PAGEZERO":
                self.cpu.mem_map(segment.virtual_address + slide, -(-segment.virtual_size // 0x1000) * 0x1000)
                self.cpu.mem_write(segment.virtual_address + slide, bytes(segment.content))
        for fixup in image.relocations:
            target = fixup.target if isinstance(fixup, lief.MachO.RelocationFixup) else self.read(fixup.address + slide)
            self.write(fixup.address + slide, target + slide)
        return image, slide

    def bind(self, loaded):
        """The first image that exports a name wins, which is also dyld's rule for weak definitions."""
        exports = {}
        for image, slide in reversed(loaded):
            trie = image.dyld_exports_trie or image.dyld_info
            exports |= {each.symbol.name: image.imagebase + each.address + slide for each in trie.exports}
        for image, slide in loaded:
            for binding in (image.dyld_chained_fixups or image.dyld_info).bindings:
                target = (exports | SYSTEM).get(binding.symbol.name)
                if binding.address:
                    assert target or binding.weak_import, binding.symbol.name
                    self.write(binding.address + slide, target + binding.addend if target else 0)

    def initialize(self, image, slide):
        for section in image.sections:
            start = section.virtual_address + slide
            if section.name == "__mod_init_func":
                for at in range(start, start + section.size, self.word):
                    self.call(self.read(at))
            elif section.name == "__init_offsets":
                for at in range(start, start + section.size, 4):
                    self.call(image.imagebase + slide + self.read(at, 4))

    def call(self, address):
        self.cpu.reg_write(self.stack, STACK_TOP - 64 - 8 * (self.link is None))
        if self.link is None:
            self.write(STACK_TOP - 72, EXIT)
        else:
            self.cpu.reg_write(self.link, EXIT)
        self.cpu.emu_start(address, EXIT, count=100_000)
        return self.cpu.reg_read(self.result) & 0xFFFF_FFFF


def execute(program, *dylibs, arch="arm64"):
    """Return what the program reports, and then what `main` returns."""
    machine = Machine(arch)
    loaded = [machine.load(path) for path in (program, *dylibs)]
    machine.bind(loaded)
    for each in reversed(loaded):
        machine.initialize(*each)
    image, slide = loaded[0]
    status = machine.call(image.imagebase + image.main_command.entrypoint + slide)
    return [*machine.reports, status]
