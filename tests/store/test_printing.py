"""A name in a store cannot start a line of its own, or send commands to the terminal."""

from tests.support.commands import write
from tests.support.store import ferrule_store


def test_control_characters_in_names_are_escaped(builds):
    ferrule_store("add", "before", "one")
    write("one/a\n+ b\x1b[2J é", "x")
    ferrule_store("add", "after\x9b2J", "one")
    assert ferrule_store("diff", "before", "after\x9b2J").out == "+ a\\n+ b\\x1b[2J é\n"
    assert ferrule_store("list").out.endswith("  after\\x9b2J\n")
