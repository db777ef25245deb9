"""What the fuzzers keep between runs."""

import json
import re
import shlex
import shutil
from pathlib import Path

from tests.fuzz.running import Case


class Folder:
    def __init__(self, path):
        self.path = path.absolute()
        self.seeds, self.findings, self.scratch = (self.path / name for name in ("seeds", "findings", "scratch"))
        for folder in (self.seeds, self.findings, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)

    def cases(self):
        listed = json.loads((self.path / "cases.json").read_text())
        return {name: [Case(*case) for case in cases] for name, cases in listed.items()}

    def keep_cases(self, cases):
        (self.path / "cases.json").write_text(json.dumps(cases))
        shutil.rmtree(self.path / "corpus", ignore_errors=True)  # its inputs refer to cases by number

    def keep(self, fault, case, data):
        """Keep the first input of each kind of fault, with all that it takes to run it again."""
        folder = self.findings / re.sub(r"\W+", "-", fault.kind)
        if not folder.exists():
            shutil.copytree(Path(case.seed, "files"), folder, symlinks=True)
            (folder / case.file).write_bytes(data)
            (folder / "FAULT").write_text(
                f"{shlex.join(case.call)}\n{case.file} is damaged\n{fault.details}", errors="replace"
            )
