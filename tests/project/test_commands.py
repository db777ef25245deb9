import os
import pty
import subprocess
import tomllib

import pytest

from ferrule import __version__
from ferrule.cli.main import SUBCOMMANDS
from tests.support.commands import ROOT, run, search_path, write
from tests.support.windows import BARE, START, assemble, link

PROGRAMS = list(tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"])
COMMANDS = PROGRAMS + [f"ferrule {name}" for name in SUBCOMMANDS]


def on_a_terminal(*command, **env):
    ours, theirs = pty.openpty()
    environment = {"PATH": search_path(), "TERM": "xterm", "PYTHONPATH": os.environ.get("PYTHONPATH", ""), **env}
    subprocess.run(command, stdout=theirs, stderr=theirs, env=environment, timeout=60)
    os.close(theirs)
    with open(ours, "rb", buffering=0) as terminal:
        return terminal.read(4096).decode()


@pytest.mark.parametrize("command", COMMANDS)
def test_help_and_version(command):
    help_text = run(*command.split(), "--help").out
    assert command in help_text.splitlines()[0] and len(help_text.splitlines()) > 3
    assert __version__ in run(*command.split(), "--version").out


def test_the_main_help_leads_to_every_command():
    help_text = run("ferrule", "--help").out
    assert [name for name in (*PROGRAMS, *SUBCOMMANDS) if f"\n  {name} " not in help_text] == ["ferrule"]
    assert "did you mean ferrule-profdata?" in run("ferrule", "profdata", status=2).err


def test_colour_is_only_for_a_terminal():
    link(assemble("main", START), *BARE)
    for command in (
        ["ferrule-link", "missing.obj"],
        ["ferrule", "size", "out.exe", "--by", "section"],
        ["ferrule", "why", "main", "--", "link", "main.obj", *BARE],
    ):
        piped = run(*command, status=None)
        assert "\033[" in on_a_terminal(*command) and "\033" not in piped.out + piped.err + on_a_terminal(
            *command, NO_COLOR="1"
        )


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        ("s", {"size", "store"}),
        ("size --h", {"--help", "--html"}),
        ("size --by te", {"template"}),
        ("size ap", {"app.exe"}),
        ("store res", {"restore"}),
        ("store gc --max-a", {"--max-age"}),
    ],
)
def test_completion_in_bash(words, expected):
    write("app.exe", "")
    script = f"""eval "$(ferrule completion bash)"; COMP_WORDS=(ferrule {words}); COMP_CWORD={len(words.split())}
        $(complete -p ferrule | sed 's/.*-F \\([^ ]*\\).*/\\1/'); echo "${{COMPREPLY[@]}}" """
    assert set(run("bash", "-c", script).out.split()) == expected


def test_a_full_disk_under_standard_output_is_an_error():
    link(assemble("main", START), *BARE)
    for command in ("ferrule size out.exe", "ferrule completion bash", "ferrule-link --help"):
        assert "error: No space left on device" in run("sh", "-c", f"{command} > /dev/full", status=1).err
