"""What a link that saves or reads a state does in place of a full link's steps.

Only the scan of each object is saved. All later passes see the tables that they would see in a full link.
"""

from __future__ import annotations

import marshal

from ferrule.core.errors import Diagnostics
from ferrule.core.inputs import Source
from ferrule.core.span import address_of
from ferrule.core.threads import SMALLEST_THREADED, later
from ferrule.linkers.macho.options import Options, or_standard_output
from ferrule.linkers.macho.relink.scans import Scans
from ferrule.linkers.macho.scan import Scanner
from ferrule.linkers.macho.state import Link
from ferrule.linkers.macho.tables import MOST_RESERVED_ROWS
from ferrule.passes.relink.names import load_names, save_names
from ferrule.passes.relink.state import Memo, State, UnusableStateError, with_state

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import TypeVar

    Result = TypeVar("Result")

FLAGS_FOR_ONE_RUN = ("--threads", "-print_statistics")


def link_incrementally(options: Options, diagnostics: Diagnostics, link: Callable[[State | None], Result]) -> Result:
    inputs = {name for each in options.inputs for name in (each.name, *each.members)}
    flags = [word for word in options.command_line if word not in inputs and not word.startswith(FLAGS_FOR_ONE_RUN)]
    return with_state(or_standard_output(options.output), None, flags, diagnostics, link)


class Relink:
    def __init__(self, link: Link, state: State) -> None:
        self.link = link
        self.state = state
        self.memos: dict[tuple[int, int], Memo] = {}  # by address and size, as a member may be scanned more than once
        self.has_saved_names = False
        self.scans: dict[Scanner, Scans] = {}
        if not state.is_saving:
            if link.architecture.name not in state.shared.places:
                raise UnusableStateError(f"has nothing for {link.architecture.name}")
            self.load_tables()

    def load_tables(self) -> None:
        """Resolution takes one object at a time, so it should not also have to wait for fresh memory."""
        link, name = self.link, self.link.architecture.name
        lengths = list(zip(link.tables.long_columns(), marshal.loads(self.state.shared.require(name)), strict=True))
        is_large = self.state.identities.total_size >= SMALLEST_THREADED
        tasks = [later(load_names, self.state.shared, name, link.symbols.names)]
        tasks += [later(column.expect_rows, length, MOST_RESERVED_ROWS) for column, length in lengths if is_large]
        link.workers.run_all(tasks)

    def memo_of(self, source: Source) -> Memo:
        key = address_of(source.data), len(source.data)
        if key not in self.memos:
            self.memos[key] = self.state.memo_of(source, self.link.files)
        return self.memos[key]

    def scan(self, source: Source, scanner: Scanner, *, hides: bool) -> None:
        if scanner not in self.scans:
            self.scans[scanner] = Scans(scanner, self.state)
        self.scans[scanner].scan(source.data, hides, self.memo_of(source))

    def note_symbols(self, source: Source, scanner: Scanner, number: int) -> None:
        """Call this as soon as an object's claims have been heard."""
        if not self.has_saved_names and self.memo_of(source).is_saving:
            self.scans[scanner].save_symbols(self.link.tables.files, number, self.memo_of(source))

    def save_names(self) -> None:
        """This may run beside passes that add no symbols. An object that is loaded afterwards is not saved."""
        if self.state.is_saving and not self.has_saved_names:
            self.has_saved_names = True
            save_names(self.state.shared, self.link.architecture.name, self.link.symbols.names)
            lengths = list(map(len, self.link.tables.long_columns()))
            self.state.shared.write(self.link.architecture.name, marshal.dumps(lengths))

    def finish_relinking(self) -> None:
        self.save_names()
        self.state.check_unchanged()
