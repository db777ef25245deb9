"""The real clients fill the cache, lose all that they had, and get everything back from a server that was restarted."""

import json
import os
import shutil
import socket
import tempfile
from pathlib import Path

import pytest

from tests.support.cache import free_ports, wait_until
from tests.support.commands import run, write
from tests.support.macho import conda_environment
from tests.support.store import PROGRAM, ask

SOURCES = {"first": "int by", "second": "long by", "third": "char by, int more"}


def newest_ccache():
    return conda_environment("ccache", "ccache") / "bin/ccache"


def build(launcher, env):
    for name, parameters in SOURCES.items():
        if not Path(f"{name}.cpp").exists():
            write(f"{name}.cpp", '#include <stddef.h>\n#warning "kept"\n' + PROGRAM.replace("PARAMETERS", parameters))
    shutil.rmtree("out", ignore_errors=True)
    os.mkdir("out")
    for name in SOURCES:
        result = run(launcher, "clang++", "-g", "-MD", "-c", f"{name}.cpp", "-o", f"out/{name}.o", env=env)
        assert "kept" in result.err
    return {path.name: path.read_bytes() for path in Path("out").iterdir()}


def build_with_ccache(ccache, storage, **more):
    """Return what was built, and ccache's counters. It starts with no local state."""
    shutil.rmtree("ccache", ignore_errors=True)
    env = {"CCACHE_DIR": os.path.abspath("ccache"), "CCACHE_REMOTE_STORAGE": storage, **more}
    built = build(ccache, env | {"CCACHE_SLOPPINESS": "include_file_mtime,include_file_ctime"})
    lines = map(str.split, run(ccache, "--print-stats", env=env).out.splitlines())
    return built, {name: int(count) for name, count in lines}


def assert_all_hits(counters):
    assert counters["direct_cache_hit"] == len(SOURCES) and counters["cache_miss"] == 0
    assert counters["remote_storage_error"] == counters["remote_storage_timeout"] == 0


def assert_objects_were_split():
    assert ask("stats")["objects"]["elf"] == len(SOURCES) and ask("verify")["problems"] == []


@pytest.mark.parametrize("which", ["Debian's", "the newest"])
def test_ccache(serve, which):
    ccache = "ccache" if which == "Debian's" else newest_ccache()
    tokens = {"FERRULE_STORE_TOKEN": "writer", "FERRULE_STORE_READ_TOKEN": "reader"}
    server = serve(env=tokens)
    first, counters = build_with_ccache(ccache, f"{server.url}|bearer-token=writer")
    assert counters["cache_miss"] == len(SOURCES) and counters["remote_storage_error"] == 0
    server.stop()
    assert_objects_were_split()
    url = serve(env=tokens).url.replace("://", "://anyone:reader@")
    second, counters = build_with_ccache(ccache, f"{url}|read-only")
    assert second == first
    assert_all_hits(counters)


@pytest.fixture
def helper_settings():
    with tempfile.TemporaryDirectory() as short:  # a socket's path is at most 107 bytes
        settings = {"CCACHE_TEMPDIR": short, "XDG_RUNTIME_DIR": short, "CCACHE_REMOTE_ONLY": "1"}
        yield settings | {"CCACHE_LOGFILE": os.path.abspath("log")}
        wait_until(lambda: not any(path.is_socket() for path in Path(short).rglob("*")))


def test_ccache_starts_the_helper(helper_settings):
    ccache = newest_ccache()
    storage = f"ferrule://{os.getcwd()}/store @max-size=1G idle-timeout=2s data-timeout=30s request-timeout=30s"
    first, counters = build_with_ccache(ccache, storage, **helper_settings)
    assert counters["cache_miss"] == len(SOURCES) and counters["remote_storage_error"] == 0
    env = {"CCACHE_DIR": os.path.abspath("ccache"), "CCACHE_REMOTE_STORAGE": storage, **helper_settings}
    (endpoint,) = (path for path in Path(env["CCACHE_TEMPDIR"]).rglob("*") if path.is_socket())
    assert endpoint.stat().st_mode & 0o077 == 0
    run(ccache, "--stop-storage-helpers", env=env)
    wait_until(lambda: not endpoint.exists())
    with socket.socket(socket.AF_UNIX) as dead:  # as a helper that was killed leaves it
        dead.bind(str(endpoint))
    second, counters = build_with_ccache(ccache, storage, **helper_settings)
    assert second == first
    assert_all_hits(counters)
    wait_until(lambda: not os.listdir("store/journal"))
    assert_objects_were_split()


def test_the_helper_tells_ccache_why_it_cannot_work(helper_settings):
    storage = f"ferrule://{os.getcwd()}/store @max-size=plenty data-timeout=30s request-timeout=30s"
    _, counters = build_with_ccache(newest_ccache(), storage, **helper_settings)
    assert counters["remote_storage_error"] and "@max-size: 'plenty' is not like 10G" in Path("log").read_text()


def test_sccache(serve):
    sccache = conda_environment("sccache", "sccache") / "bin/sccache"

    def build_through(token):
        server = serve(env={"FERRULE_STORE_TOKEN": "writer", "FERRULE_STORE_READ_TOKEN": "reader"})
        env = {"SCCACHE_WEBDAV_ENDPOINT": server.url, "SCCACHE_WEBDAV_TOKEN": token, "SCCACHE_IDLE_TIMEOUT": "60"}
        env |= {"SCCACHE_SERVER_PORT": str(*free_ports(1)), "SCCACHE_DIR": token, "SCCACHE_CONF": write("none", "")}

        def counters():
            found = json.loads(run(sccache, "--show-stats", "--stats-format=json", env=env).out)["stats"]
            hits = sum(found["cache_hits"]["counts"].values())
            return hits, found["cache_writes"], found["cache_read_errors"] + found["cache_write_errors"]

        try:
            built = build(sccache, env)
            wait_until(lambda: sum(counters()) >= len(SOURCES))
            return built, counters()
        finally:
            run(sccache, "--stop-server", env=env)
            server.stop()

    first, counters = build_through("writer")
    assert counters == (0, len(SOURCES), 0)
    assert_objects_were_split()
    assert build_through("reader") == (first, (len(SOURCES), 0, 0))


# A rule of its own, and no platforms but its own, since Bazel would download the usual ones.
BAZEL_RULE = """\
def _compile(ctx):
    out = ctx.actions.declare_file(ctx.label.name + ".o")
    command = "env -u LD_LIBRARY_PATH %s -g -ffile-compilation-dir=. -c %s -o %s" % ("COMPILER", ctx.file.source.path, out.path)
    ctx.actions.run_shell(inputs = [ctx.file.source], outputs = [out], command = command, env = {"LD_LIBRARY_PATH": "LIBRARIES"})
    return DefaultInfo(files = depset([out]))

compile = rule(_compile, attrs = {"source": attr.label(allow_single_file = True)})
"""


@pytest.mark.bazel
def test_bazel(serve):
    home = conda_environment("bazel", "bazel")
    compiler = run("sh", "-c", "command -v clang++").out.strip()
    write(
        "work/rule.bzl", BAZEL_RULE.replace("COMPILER", compiler).replace("LIBRARIES", str(home / "lib"))
    )  # for Bazel's own wrapper
    write("work/MODULE.bazel", "")
    write("tools/MODULE.bazel", 'module(name = "bazel_tools")')
    write("tools/tools/BUILD", "")
    write("tools/tools/build_defs/repo/BUILD", "")
    targets = [f'compile(name = "{name}", source = "{name}.cpp")' for name in SOURCES]
    write("work/BUILD", "\n".join(['load(":rule.bzl", "compile")', 'platform(name = "here")', *targets]))
    for name, parameters in SOURCES.items():
        write(f"work/{name}.cpp", PROGRAM.replace("PARAMETERS", parameters))

    def build_in(state):
        server = serve(env={"FERRULE_STORE_TOKEN": "secret"})
        start = [home / "bin/bazel", "--batch", "--ignore_all_rc_files", f"--output_user_root={Path(state).resolve()}"]
        offline = [f"--override_repository=bazel_tools={Path('tools').resolve()}", "--repository_disable_download"]
        offline += [f"--registry={Path('registry').resolve().as_uri()}", "--lockfile_mode=off"]
        offline += ["--host_platform=//:here", "--platforms=//:here", "--incompatible_autoload_externally="]
        cache = ["--remote_cache=" + server.url.replace("://", "://bazel:secret@")]
        env = {"JAVA_HOME": str(home / "lib/jvm"), "CONDA_PREFIX": str(home)}
        result = run(*start, "build", *offline, *cache, *SOURCES, cwd="work", env=env)
        server.stop()
        return result.err, [Path(f"work/bazel-bin/{name}.o").read_bytes() for name in SOURCES]

    first, second = build_in("first"), build_in("second")
    assert "remote cache hit" not in first[0] and f"{len(SOURCES)} remote cache hit" in second[0]
    assert second[1] == first[1] and "WARNING: Remote" not in first[0] + second[0]
    assert_objects_were_split()
