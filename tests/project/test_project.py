import sys
from pathlib import Path

from benchmarks.corpus.source_edits import Edit, Insertion, edited
from tests.support.commands import ROOT, run, write
from tests.support.windows import wine_environment


def test_the_demo():
    out = run(ROOT / "examples/hello/run", "demo", env=wine_environment()).out
    assert "Hello from a program that ferrule linked\nCaught: nobody to greet" in out and "hello.cpp:5" in out


def test_the_product_is_python():
    suffixes = {path.suffix for path in (ROOT / "src/ferrule").rglob("*") if path.is_file() and path.stem != "page"}
    assert suffixes <= {".py", ".pyc", ".pyi", ".pxd", ".so", ".typed"}


def test_a_link_imports_no_slow_module():
    script = "import sys, ferrule.cli.mingw, ferrule.linkers.pe.debuginfo.pdb, ferrule.linkers.pe.relink.steps, ferrule.cli.ld64, ferrule.linkers.macho.relink.steps; print(*sys.modules)"
    assert {"re", "typing", "threading", "dataclasses", "pathlib", "cython"}.isdisjoint(
        run(sys.executable, "-c", script).out.split()
    )


def test_benchmarks_run_their_commands_in_turn():
    """In a process of its own, since a child's peak memory starts from its parent's."""
    script = """
import sys
from benchmarks.measure import median_costs
commands = [[sys.executable, "-c", f"b'x' * {size}"] for size in (1, 400 << 20)]
print(*(cost.memory for cost in median_costs(commands, ".", 1, print)))
"""
    *order, small, large = run(sys.executable, "-c", script, cwd=ROOT).out.split()
    assert order == ["0", "1", "0", "1"] and float(small) < 100 and float(large) > 400


def test_a_corpus_edit_is_a_plain_insertion():
    edit = Edit("", "file", [Insertion(["second", "{"], "new\n")])
    assert edited("first {\n}\nsecond {\n}\n", edit) == "first {\n}\nsecond {\nnew\n}\n"


def test_the_chart_is_drawn_from_the_benchmarks_table():
    write(
        "table.md",
        "| case | wall |\n| win-large | 1.000 s, 3.500 s | 3.50x | 1.5 s, 4.0 s | 37% | 1133, 1742 | 65% |\n",
    )
    run(sys.executable, "-m", "benchmarks.chart", "table.md", "-o", "chart.svg", env={"PYTHONPATH": str(ROOT)})
    assert "3.5x as fast" in Path("chart.svg").read_text() and "1133 of 1742 MiB" in Path("chart.svg").read_text()
