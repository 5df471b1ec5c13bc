"""Cycles of one whole call: qemu says which instructions run, and a model of the core times that straight line.

So a loop may be unrolled, rotated or pipelined, and what it takes to enter and leave it is paid for.
"""

import re
import sys
from pathlib import Path

from .cases import Spec, case
from .program import TEXT, Program, disassemble, execute
from .tools import Unsupported, complaint, run


def trace(program: Program, spec: Spec, n: int) -> list[int]:
    """The address of each instruction that a call executes."""
    log = program.path.with_name(f"trace-{n}")
    window = f"{TEXT:#x}+{program.code_bytes:#x}"
    call = case(spec, program.core.architecture, n, "end")
    list(execute(program, [call], "-singlestep", "-d", "exec,nochain", "-dfilter", window, "-D", log))
    return [int(address, 16) for address in re.findall(r"\[\w+/(\w+)/", log.read_text())]


def _mca(program: Program, addresses: list[int]) -> tuple[int, float]:
    core, text = program.core, disassemble(program.path, program.core)
    source = "\n".join(text[address] for address in addresses) + "\nthere:\n"
    views = ["-iterations=1", "-all-views=false", "-summary-view", "-skip-unsupported-instructions=lack-sched"]
    done = run("llvm-mca-22", f"-mtriple={core.llvm}", *core.llvm_flags, *views, stdin=source.encode())
    # IT has no timing in LLVM and is taken as free; skipping anything else would flatter the code.
    skipped = re.findall(r"note: instruction:[ \t]*(\S*)", done.stderr.decode())
    if missing := sorted({name for name in skipped if not re.fullmatch("it[te]*", name)}):
        raise Unsupported(f"llvm-mca has no {core.name} timing for {', '.join(missing)}")
    if done.returncode or b"error:" in done.stderr:
        raise Unsupported(f"llvm-mca: {complaint(done)}")
    total, bound = re.findall(r"(?:Total Cycles|Block RThroughput): +([\d.]+)", done.stdout.decode())
    return int(total), float(bound)


def _replay(program: Program, function: str, addresses: list[int]) -> tuple[int, float]:
    """llvm-mca cannot time the Cortex-A8, so the ARM judge's replay does."""
    sys.path.append(str(Path(__file__).resolve().parents[2] / "arm"))
    from armjudge import listing, measure, replay, tools

    try:
        code = listing.read(program.path, function)
        insns = [code[address] for address in sorted(set(addresses))]
        ops = dict(zip(sorted(set(addresses)), replay.decode(insns, measure.source(insns), "cortex-a8"), strict=True))
    except (tools.Unsupported, KeyError) as error:
        raise Unsupported(f"the replay cannot time this: {error}") from error
    board = replay.Scoreboard()
    for address in addresses:
        board.issue(ops[address])
    return int(board.now) + 1, replay.resource_bound([ops[address] for address in addresses])


def cost(program: Program, spec: Spec, n: int) -> dict[str, float]:
    """Of a call of size `n`: its cycles, what the busiest units need for its instructions, and their number."""
    addresses = trace(program, spec, n)
    replayed = program.core.name == "cortex-a8"
    cycles, bound = _replay(program, spec["function"], addresses) if replayed else _mca(program, addresses)
    return {"cycles": cycles, "bound": bound, "instructions": len(addresses)}
