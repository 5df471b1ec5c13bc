"""The outside tools: Debian's source packages, the cross compilers and qemu."""

import os
import platform
import re
import resource
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "judges/cores"))
from corejudge.cores import CORES as CORES  # noqa: E402
from corejudge.cores import Core  # noqa: E402

SOURCES = Path(os.environ.get("PIPEWRIGHT_TOOLS", Path.home() / ".cache/pipewright-tools")).resolve() / "sources"
TIMED_OUT = 124


class Failed(Exception):
    """One input was refused, or its output is wrong."""


@dataclass
class Finished:
    stdout: str
    stderr: str
    seconds: float


def run(*command: str | Path, cwd: Path | None = None, limit: int = 300, name: str = "") -> Finished:
    """The output and CPU time of a command that has to succeed within `limit` seconds."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    start = spent()
    child = subprocess.run(["timeout", str(limit), *command], cwd=cwd, stdin=subprocess.DEVNULL, capture_output=True)
    stdout, stderr = (stream.decode(errors="replace") for stream in (child.stdout, child.stderr))
    if child.returncode:
        ending = f"ran past {limit} s" if child.returncode == TIMED_OUT else f"exited {child.returncode}"
        cause = re.search(r".*(error:|panicked|undefined reference).*", stderr, re.IGNORECASE)
        said = " ".join((cause[0] if cause else stderr[-300:]).split())[:300]
        raise Failed(f"{name or Path(command[0]).name} {ending}: {said}")
    return Finished(stdout, stderr, spent() - start)


def source_package(package: str) -> Path:
    """The upstream tree of a Debian source package. apt gets a state of its own, so this needs no root."""
    tree, state = SOURCES / package, SOURCES / ".apt"
    if tree.exists():
        return tree
    (state / "lists/partial").mkdir(parents=True, exist_ok=True)
    release = platform.freedesktop_os_release()["VERSION_CODENAME"]
    form = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    targets = run(
        "apt-get", "indextargets", "--no-release-info", "--format", form, f"Release: {release}", "Component: main"
    )
    (state / "sources.list").write_text("\n".join(sorted(set(targets.stdout.splitlines()))) + "\n")
    places = {"Etc::SourceList": "sources.list", "Etc::SourceParts": "none", "State::Lists": "lists", "Cache": "."}
    apt = ["apt-get", "-qq", *(f"-oDir::{key}={state / place}" for key, place in places.items())]
    run(*apt, "update")
    with tempfile.TemporaryDirectory(dir=SOURCES) as folder:
        run(*apt, "source", "--download-only", "--tar-only", "--only-source", package, cwd=Path(folder))
        tarball = next(path for path in Path(folder).glob("*.orig.tar.*") if path.suffix != ".asc")
        unpacked = Path(folder, "tree")
        unpacked.mkdir()
        run("tar", "-xf", tarball, "--no-same-owner", "-C", unpacked)
        top = list(unpacked.iterdir())
        (top[0] if len(top) == 1 else unpacked).rename(tree)
    return tree


@dataclass
class Object:
    """An assembled file."""

    path: Path
    text: int
    """Bytes in executable sections."""
    functions: list[set[str]]
    """The names of each function: several where it has aliases."""
    exported: set[str]


@dataclass
class Toolchain:
    core: Core
    folder: Path
    """Where everything is built and run."""

    def compiler(self, name: str = "gcc") -> list[str]:
        if name == "clang":
            return [
                "clang-22",
                f"--target={self.core.architecture.triple}",
                *self.core.clang.split(),
                "-fno-integrated-as",
            ]
        return [f"{self.core.architecture.triple}-{name}", *self.core.gcc.split()]

    def assemble(self, assembly: Path) -> Object:
        path = assembly.with_suffix(".o")
        run(*self.compiler(), "-c", assembly.name, "-o", path, cwd=self.folder, name="the assembler")
        listing = run(f"{self.core.architecture.triple}-readelf", "--wide", "--sections", "--symbols", path).stdout
        code = dict(re.findall(r"\[ *(\d+)\] \S+ +PROGBITS +\w+ \w+ (\w+) \w+ +W?AX", listing))
        symbols = re.findall(r"(?m)^ *\d+: (\w+) +\w+ (\w+) +(\w+) .* (\d+|COM|ABS) (\S+)$", listing)
        exported = {name for _, _, binding, _, name in symbols if binding != "LOCAL"}
        data = {(section, address) for address, _, _, section, name in symbols if name == "$d"}
        functions: dict[tuple[str, str], set[str]] = {}
        for address, kind, _, section, name in symbols:
            undeclared = kind == "NOTYPE" and name in exported and (section, address) not in data
            if section in code and (kind == "FUNC" or undeclared):
                functions.setdefault((section, address), set()).add(name)
        return Object(path, sum(int(size, 16) for size in code.values()), list(functions.values()), exported)

    def link(self, name: str, objects: list[Path], driver: str = "gcc") -> Path:
        """Each program gets a folder and the same name, so that its arguments and its stack are the same."""
        program = self.folder / name / "program"
        program.parent.mkdir()
        run(*self.compiler(driver), "-static", *objects, "-lm", "-o", program, name="the linker")
        return program

    def shell(self, script: str, *qemu_flags: str) -> list[str]:
        qemu = " ".join([self.core.architecture.qemu, *qemu_flags, "./program"])
        return [
            "env",
            f"RUN={qemu}",
            "bash",
            "-e",
            "-o",
            "pipefail",
            "-c",
            f"ulimit -c 0 -f 65536; exec >output; {script}",
        ]

    def output(self, program: Path, script: str) -> bytes:
        """What a shell script writes, in which $RUN runs the program."""
        run(*self.shell(script), cwd=program.parent, limit=120, name=f"the {program.parent.name} program")
        return (program.parent / "output").read_bytes()

    def executed(self, program: Path, script: str) -> int:
        """Instructions that a script runs. qemu lists a block as it translates it, and names it at each entry."""
        command = ["timeout", "300", *self.shell(script, "-d", "in_asm,exec,nochain")]
        sizes: dict[bytes, int] = {}
        total = listed = 0
        with subprocess.Popen(command, cwd=program.parent, stdin=subprocess.DEVNULL, stderr=subprocess.PIPE) as child:
            for line in child.stderr or ():
                if line.startswith(b"Trace "):
                    if listed:
                        sizes[line], listed = listed, 0
                    total += sizes[line]
                elif line.startswith(b"0x"):
                    listed += 1
        if child.returncode or not total:
            raise Failed(
                f"the traced {program.parent.name} program exited {child.returncode} after {total} instructions"
            )
        return total
