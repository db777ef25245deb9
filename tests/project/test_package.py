"""What can be checked without compiling again. `make test-install` does the rest."""

import os
import re
import shutil
import sys
import tarfile
from pathlib import Path

from tests.support.commands import ROOT, run, write
from tests.support.manual import examples_in
from tests.support.windows import wine_environment

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]


def test_the_sdist_has_all_that_a_build_needs():
    for name in ("src", "buildtools", "docs", "scripts"):
        shutil.copytree(ROOT / name, name, ignore=shutil.ignore_patterns("__pycache__", "*.so", "*.egg-info"))
    for path in filter(Path.is_file, ROOT.iterdir()):
        shutil.copy(path, ".")
    sources = {str(path) for folder in ("src", "buildtools") for path in Path(folder).rglob("*") if path.is_file()}
    built = run(sys.executable, "-B", "-c", "from setuptools import build_meta; build_meta.build_sdist('dist')")
    with tarfile.open(next(Path("dist").iterdir())) as archive:
        packed = {name.partition("/")[2] for name in archive.getnames()}
    assert sources | {"LICENSE", "setup.py"} <= packed and "warning" not in (built.out + built.err).lower()


def test_every_command_runs_without_the_extras():
    for module in ("llvmlite", "aiohttp", "prometheus_client", "boto3", "botocore"):
        write(f"absent/{module}.py", "raise ImportError")
    path = os.pathsep.join([os.path.abspath("absent"), *filter(None, [os.environ.get("PYTHONPATH")])])
    assert "commands ran" in run(sys.executable, ROOT / "scripts/check-commands.py", env={"PYTHONPATH": path}).out


def test_the_readmes_example():
    shutil.copytree(ROOT / "examples", "examples")
    _install, example = examples_in("README.md", "sh")
    out = run("bash", "-e", "-c", example, env=wine_environment()).out
    assert "Hello from a program that ferrule linked" in out and "libstdc++.a" in out
    assert re.search(r"referenced by greeting.*\n +at \S*hello.cpp:7", out) and Path("hello.html").exists()


def test_the_manuals_links_lead_somewhere():
    for page in PAGES:
        for target, _, heading in re.findall(r"\]\(([^):#]*)(#([^)]*))?\)", page.read_text()):
            path = page.parent / target if target else page
            assert path.exists(), (page, target)
            titles = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE) if heading else [""]
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles], (
                page,
                target,
                heading,
            )
    manual = "".join(page.read_text() for page in PAGES)
    assert {page.name for page in PAGES if page.name not in manual} <= {"README.md"}
