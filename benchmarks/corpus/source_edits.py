"""Three small edits to LLVM's source, and a corpus's edits/ folder: for each edit, the objects that it changes."""

from collections.abc import Sequence
from dataclasses import dataclass

from benchmarks.corpus.compiler import Unit, has_read
from benchmarks.corpus.driver import Job
from benchmarks.corpus.host import BuildError
from benchmarks.corpus.layout import add_objects, list_objects, write_lines


@dataclass(frozen=True)
class Insertion:
    """Text that goes after the line on which the last landmark stands. Each landmark is sought after the one before."""

    landmarks: Sequence[str]
    text: str


@dataclass(frozen=True)
class Edit:
    description: str
    file: str
    insertions: Sequence[Insertion]


NEW_DIAGNOSTIC = """\
      if (Lex.getKind() == lltok::rbrace)
        return tokError("unmatched '}' at top level");
"""
NEW_FUNCTION = """
namespace llvm {
struct ModuleWriteStats {
  unsigned Functions = 0;
  unsigned Blocks = 0;
  uint64_t Instructions = 0;
};

ModuleWriteStats collectModuleWriteStats(const Module &M) {
  ModuleWriteStats Stats;
  for (const Function &F : M) {
    ++Stats.Functions;
    for (const BasicBlock &BB : F) {
      ++Stats.Blocks;
      Stats.Instructions += BB.size();
    }
  }
  return Stats;
}
} // namespace llvm
"""
NEW_CALL = """\
  if (std::getenv("LLVM_WRITE_STATS")) {
    ModuleWriteStats Stats = collectModuleWriteStats(M);
    errs() << "write-stats: " << Stats.Functions << " " << Stats.Blocks << " "
           << Stats.Instructions << "\\n";
  }
"""
NEW_FIELD = """
  /// Number of type tests resolved this way.
  uint64_t UseCount = 0;
"""
EDITS = {
    "a": Edit(
        "body of LLParser::parseTopLevelEntities changed (new diagnostic)",
        "llvm/lib/AsmParser/LLParser.cpp",
        [Insertion(["::parseTopLevelEntities", "\n  }", "default:"], NEW_DIAGNOSTIC)],
    ),
    "b": Edit(
        "new struct ModuleWriteStats and new function collectModuleWriteStats, called from WriteBitcodeToFile",
        "llvm/lib/Bitcode/Writer/BitcodeWriter.cpp",
        [
            Insertion(["BitcodeWriter::writeIndex(", "\n}"], NEW_FUNCTION),
            Insertion(["::WriteBitcodeToFile(", "{"], NEW_CALL),
        ],
    ),
    "c": Edit(
        "field UseCount added to struct TypeTestResolution",
        "llvm/include/llvm/IR/ModuleSummaryIndex.h",
        [Insertion(["struct TypeTestResolution", "InlineBits ="], NEW_FIELD)],
    ),
}


def edited(text: str, edit: Edit) -> str:
    for insertion in edit.insertions:
        position = 0
        for landmark in [*insertion.landmarks, "\n"]:
            position = text.find(landmark, position)
            if position < 0:
                raise BuildError(f"{edit.file} no longer has {landmark!r} where an edit expects it")
            position += len(landmark)
        text = text[:position] + insertion.text + text[position:]
    return text


def add_edit(job: Job, units: Sequence[Unit], name: str) -> str:
    """Write edits/NAME and return its line for the README. The source is left as it was."""
    edit, folder = EDITS[name], job.corpus / "edits" / name
    source = job.work / edit.file
    original = source.read_text()
    folder.mkdir(parents=True)
    source.write_text(edited(original, edit))
    add_objects(job, [unit for unit in units if has_read(job.work, unit, edit.file)], folder)
    source.write_text(original)
    replaced = list_objects(folder)
    if (job.corpus / "link.rsp").exists():
        lines = (job.corpus / "link.rsp").read_text().splitlines()
        write_lines(folder / "link.rsp", (f"edits/{name}/{line}" if line in replaced else line for line in lines))
    return f"{name}: {edit.file}: {edit.description}. Replaces {len(replaced)}: {' '.join(replaced)}"


def add_edits(job: Job, units: Sequence[Unit], names: Sequence[str]) -> None:
    """Call this after the units are compiled and link.rsp, if there is one, is written."""
    lines = ["Each edits/X/obj/... file replaces the file with the same obj/... path. Each edit is against the base."]
    if (job.corpus / "link.rsp").exists():
        lines.append("edits/X/link.rsp is link.rsp with those paths swapped; run it from the corpus folder.")
    write_lines(job.corpus / "edits" / "README", [*lines, "", *(add_edit(job, units, name) for name in names)])
