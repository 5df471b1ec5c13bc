"""Builds a file with the real assembler and linker, runs it under qemu, and compares two such programs."""

import re
import signal
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from .cases import LAYOUTS, STACK, STATE_BYTES, Case, Spec, case
from .cores import ARM, RISCV, VECTORS, Core
from .interrupts import interrupted
from .tools import Wrong, complaint, output, run

TEXT = 0x100000
"""Where the code under test starts."""
LINE = re.compile(r"^ *([0-9a-f]+): *\t([^\t.][^\t\n]*)\t?(.*)$", re.MULTILINE)
Outcomes = Iterator[tuple[bytes, dict[int, bytes]]]
"""The registers and the memory after each case."""


@dataclass(frozen=True)
class Program:
    core: Core
    path: Path
    code_bytes: int
    returned: int
    """The address in the driver to which the function returns."""
    warnings: str


def disassemble(path: Path, core: Core) -> dict[int, str]:
    """Each instruction by its address, as `mnemonic operands`. A label is written `there`."""
    listing = output("llvm-objdump-22", "-d", "--no-show-raw-insn", f"--triple={core.llvm}", *core.llvm_flags, path)
    text = {}
    for address, mnemonic, operands in LINE.findall(listing):
        operands = re.sub(r"0x[0-9a-f]+ <[^>]*>", "there", re.split(r"\s+(?:@|//|# )", operands)[0])
        text[int(address, 16)] = f"{mnemonic} {operands}"
    return text


def build(source: Path, function: str, core: Core, directory: Path) -> Program:
    directory.mkdir()
    code, entry, program = directory / "code.o", directory / "entry.s", directory / "program"
    done = run(*core.compiler, "-c", source, "-o", code)
    if done.returncode:
        raise Wrong(f"does not assemble: {complaint(done)}")
    stack = ".bss\n.balign 16\n.space 4096\nstack_top:\n"
    driver = core.architecture.driver.replace("FUNCTION", function)
    entry.write_text(".text\n.global _start, _returned, system_call\n" + driver + stack)
    flags = ["-O1", "-ffreestanding", "-nostdlib", "-static", "-fno-pie", "-fno-stack-protector", "-Wl,-z,noexecstack"]
    flags += [f"-Wl,-Ttext={TEXT:#x},--no-warn-mismatch", *(["-Wl,--no-relax"] if core.architecture is RISCV else [])]
    linked = run(*core.compiler, *flags, code, entry, Path(__file__).with_name("driver.c"), "-o", program)
    if linked.returncode:
        raise Wrong(f"does not link: {complaint(linked)}")
    symbols = {name: int(at, 16) // 2 * 2 for at, name in re.findall(r"(\w+) T (\S+)", output("llvm-nm-22", program))}
    return Program(core, program, symbols["_start"] - TEXT, symbols["_returned"], complaint(done))


def _outcomes(written: bytes, cases: Sequence[Case], status: int) -> Outcomes:
    at = 0
    for start in cases:
        sizes = [STATE_BYTES, *map(len, start.memory.values())]
        if at + sum(sizes) > len(written):
            ending = signal.Signals(-status).name if status < 0 else f"status {status}"
            raise Wrong(f"{start.label}: stopped with {ending}")
        parts = []
        for size in sizes:
            parts.append(written[at : at + size])
            at += size
        yield parts[0], dict(zip(start.memory, parts[1:], strict=True))


def execute(program: Program, cases: Sequence[Case], *flags: str | Path) -> Outcomes:
    stdin = b"".join(start.encode() for start in cases)
    done = run(*program.core.architecture.qemu.split(), *flags, program.path, stdin=stdin, timeout=60)
    return _outcomes(done.stdout, cases, done.returncode)


def execute_interrupted(program: Program, cases: Sequence[Case]) -> Outcomes:
    listing = disassemble(program.path, program.core)
    under_test = {at: text for at, text in listing.items() if at < TEXT + program.code_bytes}
    return _outcomes(
        interrupted(program.path, program.core.architecture, under_test, program.returned, cases), cases, 0
    )


def _result(state: bytes, spec: Spec, core: Core) -> bytes:
    architecture = core.architecture
    if spec["returns"] == "f32":
        return state[VECTORS + 16 * architecture.float_arguments[0] :][:4]
    first = state[8 * architecture.arguments[0] :]
    wide = first[:4] + first[8:12] if architecture is ARM else first[:8]
    return {"void": b"", "i32": first[:4], "i64": wide}[spec["returns"]]


def compare(before: Program, after: Program, spec: Spec) -> int:
    """The number of cases in which `after` does just what `before` does, and keeps the calling convention.

    `after` is run with interrupts, unless the spec says `"below_sp": true` of a source that itself stores below sp.
    """
    if after.warnings and not before.warnings:
        raise Wrong(f"the assembler warns: {after.warnings}")
    core, architecture = after.core, after.core.architecture
    cases = [case(spec, architecture, n, layout) for n in spec["sizes"] for layout in LAYOUTS]
    kept = [(f"register {n}", 8 * n, architecture.word) for n in architecture.preserved]
    kept += [(f"vector register {n}", VECTORS + 16 * n, 8) for n in architecture.preserved_vectors]
    tested = execute if spec.get("below_sp") else execute_interrupted
    runs = zip(cases, execute(before, cases), tested(after, cases), strict=True)
    for start, (wanted_state, wanted), (state, memory) in runs:
        faults = [name for name, at, size in kept if state[at : at + size] != start.state[at : at + size]]
        if _result(state, spec, core) != _result(wanted_state, spec, core):
            faults.append("the result")
        if memory[STACK][start.callers_frame :] != start.memory[STACK][start.callers_frame :]:
            faults.append("the caller's frame")
        faults += [f"the buffer at {at:#x}" for at in memory if at != STACK and memory[at] != wanted[at]]
        if faults:
            raise Wrong(f"{start.label}: wrong {', '.join(faults)}")
    return len(cases)
