"""Runs a program as if an interrupt could come between any two of its instructions, and use the stack below sp.

The program is not changed. qemu's debugging stub stops it at each instruction that may write sp, and at the return.
What such an instruction gives back of the stack is overwritten at once, so a late read gets rubbish. What lies below
sp has to be the same at the next stop, so a store there is caught too, even if nothing moves sp before it is read
back.
"""

import random
import re
import signal
import socket
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path

from .cases import STACK, STACK_BYTES, Case
from .cores import Architecture
from .tools import Unsupported, Wrong

WRITES_SP = re.compile(r"^v?(push|pop)|^<unknown>|^\S+ w?sp\b|\[sp\b[^\]]*\][!,]|\{.*\bsp\b.*\}")
"""A needless stop does no harm."""
PACKET_BYTES, SECONDS = 2000, 60
SIGNALS = {4: signal.SIGILL, 6: signal.SIGABRT, 8: signal.SIGFPE, 10: signal.SIGBUS, 11: signal.SIGSEGV}
"""By their numbers in the protocol."""


class Stub:
    """A client of GDB's remote protocol."""

    def __init__(self, connection: socket.socket, architecture: Architecture) -> None:
        self.connection, self.architecture = connection, architecture
        self.deadline = time.monotonic() + SECONDS

    def ask(self, request: str) -> str:
        self.connection.settimeout(max(0.001, self.deadline - time.monotonic()))
        self.connection.sendall(f"${request}#{sum(request.encode()) % 256:02x}".encode())
        reply = b""
        while reply[-3:-2] != b"#":
            if not (more := self.connection.recv(8192)):
                raise Unsupported("qemu closed its debugging connection")
            reply += more
        self.connection.sendall(b"+")
        return reply[reply.index(b"$") + 1 : -3].decode()

    def resume(self, how: str) -> tuple[int, int]:
        """Continues (`c`) or steps (`s`), and gives sp and pc at the next stop."""
        reply = self.ask(how)
        if reply[0] not in "ST":
            raise Wrong("the program ended")
        if (number := int(reply[1:3], 16)) != 5:
            raise Wrong(f"stopped with {SIGNALS[number].name if number in SIGNALS else 'a signal'}")
        registers, word = bytes.fromhex(self.ask("g")), self.architecture.word
        sp, pc = (int.from_bytes(registers[n * word :][:word], "little") for n in self.architecture.debugger_sp_pc)
        if not STACK <= sp <= STACK + STACK_BYTES:
            raise Wrong("sp has left the stack")
        return sp, pc

    def read(self, start: int, end: int) -> bytes:
        parts = (self.ask(f"m{at:x},{min(PACKET_BYTES, end - at):x}") for at in range(start, end, PACKET_BYTES))
        return bytes.fromhex("".join(parts))

    def write(self, start: int, data: bytes) -> None:
        for at in range(0, len(data), PACKET_BYTES):
            part = data[at : at + PACKET_BYTES]
            self.ask(f"M{start + at:x},{len(part):x}:{part.hex()}")


def _call(stub: Stub, start: Case, listing: dict[int, str], returned: int) -> None:
    rubbish, stack = random.Random(start.label), bytearray(start.memory[STACK])
    while True:
        sp, pc = stub.resume("c")
        below = stub.read(STACK, sp)
        if below != stack[: len(below)]:
            depth = len(below) - next(at for at, byte in enumerate(below) if byte != stack[at])
            place = "the return" if pc == returned else f"`{listing[pc]}`"
            raise Wrong(f"stores {depth} bytes below sp, where an interrupt may write, at some time before {place}")
        new_sp, _ = stub.resume("s")
        if pc == returned:
            return
        if new_sp > sp:
            stack[sp - STACK : new_sp - STACK] = rubbish.randbytes(new_sp - sp)
            stub.write(sp, bytes(stack[sp - STACK : new_sp - STACK]))


def _connect(connection: socket.socket, path: Path, qemu: subprocess.Popen[bytes]) -> None:
    deadline = time.monotonic() + SECONDS
    while connection.connect_ex(str(path)):
        if qemu.poll() is not None or time.monotonic() > deadline:
            raise Unsupported("qemu's debugging stub did not start")
        time.sleep(0.005)


def interrupted(
    path: Path, architecture: Architecture, listing: dict[int, str], returned: int, cases: Sequence[Case]
) -> bytes:
    """What the driver writes for these cases. `listing` is the code under test, and `returned` where it returns to."""
    given, written, address = (path.with_name(name) for name in ("given", "written", "stub"))
    given.write_bytes(b"".join(start.encode() for start in cases))
    address.unlink(missing_ok=True)
    command = [*architecture.qemu.split(), "-g", str(address), str(path)]
    with given.open("rb") as stdin, written.open("wb") as stdout, socket.socket(socket.AF_UNIX) as connection:
        qemu = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=subprocess.DEVNULL)
        try:
            _connect(connection, address, qemu)
            stub = Stub(connection, architecture)
            for stop in (returned, *(at for at, text in listing.items() if WRITES_SP.search(text))):
                stub.ask(f"Z0,{stop:x},2")
            for start in cases:
                try:
                    _call(stub, start, listing, returned)
                except Wrong as error:
                    raise Wrong(f"{start.label}: {error}") from error
            stub.connection.sendall(b"$c#63")  # The driver writes the last case, and ends.
            connection.shutdown(socket.SHUT_WR)
            qemu.wait(SECONDS)
        except (TimeoutError, subprocess.TimeoutExpired) as error:
            raise Wrong(f"did not finish in {SECONDS} s") from error
        finally:
            qemu.kill()
            qemu.wait()
    return written.read_bytes()
