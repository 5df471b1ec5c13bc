"""Builds one entry of a list with and without `pipewright`, and compares the two."""

import os
import re
import shlex
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tools import Failed, Object, Toolchain, run

DRIVERS = Path(__file__).resolve().parent / "drivers"
PIPEWRIGHT = Path(os.environ.get("PIPEWRIGHT", "target/release/pipewright")).resolve()
Entry = dict[str, Any]


@dataclass
class Scheduled:
    """One file of assembly, before and after."""

    before: Object
    after: Object
    seconds: float
    left: int
    """Functions that no summary line names, or that are said to be left."""
    warned: int
    """Those, and the functions that any other warning names."""


@dataclass
class Trial:
    """One build of one entry. It keeps what it has measured if a later step fails."""

    entry: Entry
    flags: list[str]
    tools: Toolchain
    source: Path
    home: Path
    """The list's folder."""
    files: list[Scheduled] = field(default_factory=list)
    compiler_seconds: float = 0
    executed: float = 0
    shown: list[str] = field(default_factory=list)

    def expand(self, text: str) -> str:
        return text.replace("$SOURCE", shlex.quote(str(self.source))).replace("$LIST", shlex.quote(str(self.home)))

    def schedule(self, assembly: Path) -> Scheduled:
        before, output = self.tools.assemble(assembly), assembly.with_suffix(".out.s")
        command = ["schedule", "--target", self.tools.core.name, assembly.name, "-o", output.name]
        done = run(PIPEWRIGHT, *command, cwd=assembly.parent)
        if fault := re.search(r".*internal error.*", done.stderr):
            raise Failed(fault[0][:300])
        after = self.tools.assemble(output)
        if differing := before.exported ^ after.exported:
            raise Failed(f"{output.name} differs in its global symbols: {' '.join(sorted(differing))[:300]}")
        summarised = set(re.findall(r"(?m)^[^\s:]+", done.stderr)) - set(
            re.findall(r"`(\S+)` is left as it is", done.stderr)
        )
        named = set(re.findall(r"warning: `(\S+)`", done.stderr))
        left = sum(not names & summarised for names in before.functions)
        warned = sum(not names & summarised or bool(names & named) for names in before.functions)
        return Scheduled(before, after, done.seconds, left, warned)

    def link(self, *others: Path, driver: str = "gcc") -> tuple[Path, Path]:
        old = self.tools.link("old", [*others, *(file.before.path for file in self.files)], driver)
        return old, self.tools.link("new", [*others, *(file.after.path for file in self.files)], driver)

    def compare(self, old: Path, new: Path, script: str) -> bytes:
        expected = self.tools.output(old, script)
        if not expected:
            raise Failed("the old program wrote nothing to compare")
        if self.tools.output(new, script) != expected:
            raise Failed("the new program's output differs")
        self.shown.append("same")
        return expected

    def compiled(self) -> None:
        patterns = [Path(self.source, pattern.replace("$LIST", str(self.home))) for pattern in self.entry["files"]]
        sources = [path for pattern in patterns for path in sorted(pattern.parent.glob(pattern.name))]
        sources = [path for path in sources if path.name not in self.entry.get("except", [])]
        files, seconds = [], 0.0
        for number, source in enumerate(sources):
            assembly = self.tools.folder / f"{number}-{source.stem}.s"
            compiler = self.tools.compiler(self.flags[0])
            seconds += run(*compiler, *self.flags[1:], "-w", "-S", source, "-o", assembly, cwd=self.source).seconds
            if self.flags[0] == "clang":
                assembly.write_bytes(
                    re.sub(rb"\s*\.attribute\s+5,.*", b"", assembly.read_bytes())
                )  # too new for binutils 2.40
            files.append(self.schedule(assembly))
        self.files, self.compiler_seconds = files, seconds
        self.shown += [f"functions={functions(files)}", f"warned={sum(file.warned for file in files)}"]
        self.shown += [f"text={text(files):.3f}", f"cpu={cpu([self]):.2f}"]
        old, new = self.link(driver="g++" if any(source.suffix == ".cpp" for source in sources) else "gcc")
        self.compare(old, new, self.expand("\n".join(self.entry["run"])))
        before, after = (self.tools.executed(program, self.expand(self.entry["count"])) for program in (old, new))
        self.executed = after / before
        self.shown.append(f"executed={self.executed:.4f} (of {before / 1e6:.1f}M)")

    def hand_written(self) -> None:
        folder, source = self.tools.folder, self.source / self.entry["file"]
        assembly = folder / f"{self.entry['name']}.s"
        if source.suffix == ".pl":
            generated = f"{self.entry['name']}.S"  # OpenSSL's scripts choose what to write by this name
            run("perl", source, f"linux{8 * self.tools.core.architecture.word}", generated, cwd=folder)
            source = folder / generated
        for included in self.entry.get("includes", []):
            (folder / Path(included).name).symlink_to(self.source / included)
        run(
            *self.tools.compiler(),
            *self.flags,
            "-x",
            "assembler-with-cpp",
            "-E",
            "-P",
            source,
            "-o",
            assembly,
            cwd=self.source,
        )
        file = self.schedule(assembly)
        self.files = [file]
        self.shown += [f"functions={functions(self.files)}", f"left={file.left}", f"warned={file.warned - file.left}"]
        if "driver" in self.entry:
            exported = sorted(file.before.exported & set().union(*file.before.functions))
            table = "-DFUNCTIONS=" + " ".join(f"F({name})" for name in exported)
            driver = folder / "driver.o"
            run(
                *self.tools.compiler(),
                "-O2",
                table,
                f"-I{DRIVERS}",
                "-c",
                self.home / self.entry["driver"],
                "-o",
                driver,
            )
            called = self.compare(*self.link(driver), "$RUN").splitlines()
            self.shown.append(f"called={len(called)}")


def functions(files: list[Scheduled]) -> int:
    return sum(len(file.before.functions) for file in files)


def text(files: list[Scheduled]) -> float:
    return sum(file.after.text for file in files) / sum(file.before.text for file in files)


def cpu(trials: list[Trial]) -> float:
    return sum(file.seconds for trial in trials for file in trial.files) / sum(
        trial.compiler_seconds for trial in trials
    )
