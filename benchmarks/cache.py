"""The build cache beside ccache's folder and nginx: python -m benchmarks.cache [CORPUS...]

Real ccache builds a corpus and then each of its edits, with 32 jobs. Its compiler is a stand-in that hands over the
corpus's objects, and each source file includes only some standard headers. A real one includes more, which would make
every hit slower for both servers alike.
"""

import json
import os
import shutil
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from benchmarks.case import llvm_command
from benchmarks.corpus.host import BuildError, install, once, run
from benchmarks.measure import run_once
from benchmarks.store import (
    check_and_remove,
    corpus_options,
    edit_folders,
    files_in,
    print_table,
    size_of,
    store_command,
)

CLIENTS = 32
HEADERS = ["algorithm", "functional", "map", "memory", "optional", "string", "vector"]
COMPILER = """\
#!/bin/sh
for argument; do
    case $previous in -o) output=$argument;; esac
    case $argument in -E) preprocess=1;; *.cpp) source=$argument;; esac
    previous=$argument
done
[ "$preprocess" ] && exec cat markers "$source" > "${output:-/dev/stdout}"
read -r object < "$source"
exec cp "$object" "$output"
"""
NGINX = """\
daemon off; user {user}; worker_processes auto; pid nginx.pid; events {{}}
http {{
    access_log off; log_not_found off; sendfile on; client_max_body_size 0;
    client_body_temp_path body; proxy_temp_path t; fastcgi_temp_path t; uwsgi_temp_path t; scgi_temp_path t;
    server {{ listen 127.0.0.1:{port}; root files; dav_methods PUT DELETE; create_full_put_path on; }}
}}
"""
HEADER = """\
| corpus | build and edits: server, ccache's folder | filling: server, nginx | rebuild: nginx | rebuild: server, from \
memory | rebuild: server, just started |
|---|--:|--:|--:|--:|--:|"""


def fetch_nginx(folder: Path) -> None:
    """Installing the package would start a server on every address."""
    run("apt-get", "download", "nginx", cwd=folder)
    run("dpkg", "--extract", next(folder.glob("*.deb")), folder)


@contextmanager
def nginx(program: Path, scratch: Path) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    (scratch / "nginx.conf").write_text(NGINX.format(port=port, user=run("id", "-un").strip()))
    with subprocess.Popen([program, "-p", scratch, "-c", "nginx.conf"]) as process:
        try:
            while not (scratch / "nginx.pid").exists() and process.poll() is None:
                time.sleep(0.01)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.terminate()


@contextmanager
def server(scratch: Path) -> Iterator[str]:
    command = store_command(scratch / "store", "--json", "serve", "--port", "0")
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        assert process.stdout
        try:
            yield json.loads(b"".join(process.stdout.readline() for _ in range(3)))["url"]
        finally:
            process.terminate()


class Build:
    def __init__(self, corpus: Path, scratch: Path) -> None:
        self.objects = corpus / "obj"
        self.folder = scratch
        self.paths = files_in(self.objects)
        (scratch / "compiler").write_text(COMPILER)
        (scratch / "compiler").chmod(0o755)
        (scratch / "headers.cpp").write_text("".join(f"#include <{name}>\n" for name in HEADERS))
        text = run(llvm_command("clang++"), "-std=c++17", "-E", scratch / "headers.cpp")
        markers = (line for line in text.splitlines(keepends=True) if line.startswith('# 1 "/usr'))
        (scratch / "markers").write_text("".join(dict.fromkeys(markers)))

    def write_sources(self, edit: Path | None) -> None:
        for path in self.paths:
            source = self.folder / "src" / f"{path}.cpp"
            source.parent.mkdir(parents=True, exist_ok=True)
            source.write_text(f"{edit / path if edit and (edit / path).exists() else self.objects / path}\n")

    def run(self, storage: str, paths: list[Path]) -> float:
        """Build these objects, and return the seconds."""
        for path in paths:
            (self.folder / "out" / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / "jobs").write_text("".join(f"-c src/{path}.cpp -o out/{path}\n" for path in paths))
        settings = [f"CCACHE_REMOTE_STORAGE={storage}", "CCACHE_COMPILERTYPE=clang", "CCACHE_DIR=ccache"]
        settings += ["CCACHE_SLOPPINESS=include_file_mtime,include_file_ctime"]
        command = ["env", *settings, "xargs", "-a", "jobs", "-L1", f"-P{CLIENTS}", "ccache", "./compiler"]
        seconds = run_once(command, self.folder).wall
        if self.counter("remote_storage_error") or self.counter("remote_storage_timeout"):
            raise BuildError(f"ccache had errors with {storage}")
        return seconds

    def counter(self, name: str) -> int:
        text = run("ccache", "--print-stats", env={"CCACHE_DIR": str(self.folder / "ccache")})
        return int(dict(map(str.split, text.splitlines()))[name])

    def from_nothing(self, storage: str) -> float:
        shutil.rmtree(self.folder / "ccache", ignore_errors=True)
        self.write_sources(None)
        seconds = self.run(storage, self.paths)
        check_and_remove(self.folder / "out", self.objects)
        return seconds

    def fill(self, storage: str) -> float:
        seconds = self.from_nothing(storage)
        for edit in edit_folders(self.objects.parent):
            self.write_sources(edit)
            seconds += self.run(storage, files_in(edit))
            check_and_remove(self.folder / "out", edit)
        return seconds

    def rebuild(self, storage: str) -> float:
        seconds = self.from_nothing(storage)
        if self.counter("direct_cache_hit") != len(self.paths):
            raise BuildError(f"not everything was a hit with {storage}")
        return seconds


def measure(nginx_program: Path, corpus: Path, scratch: Path, runs: int) -> str:
    build = Build(corpus, scratch)
    rounds = []
    with nginx(nginx_program, scratch) as peer:
        peer_fill = build.fill(peer)
        with server(scratch) as url:
            fill = build.fill(url)
        stored, local = size_of(scratch / "store"), size_of(scratch / "ccache")
        for _ in range(runs):
            with server(scratch) as url:
                rounds.append((build.rebuild(peer), build.rebuild(url), build.rebuild(url)))
    plain, cold, warm = map(statistics.median, zip(*rounds, strict=True))
    cells = [
        corpus.name,
        f"{stored / 1e6:.1f}, {local / 1e6:.1f} MB ({stored / local:.1%})",
        f"{fill:.2f}, {peer_fill:.2f} s",
        f"{plain:.2f} s",
        *(f"{seconds:.2f} s ({seconds / plain:.2f}x)" for seconds in (warm, cold)),
    ]
    return f"| {' | '.join(cells)} |"


def main() -> None:
    args = corpus_options("cache", __doc__, runs=3)
    install("ccache")
    for name in [name for name in os.environ if name.startswith("CCACHE_")]:
        del os.environ[name]
    nginx_program = once(args.corpora.resolve() / "nginx", fetch_nginx) / "usr/sbin/nginx"
    print_table(HEADER, args, partial(measure, nginx_program))


if __name__ == "__main__":
    main()
