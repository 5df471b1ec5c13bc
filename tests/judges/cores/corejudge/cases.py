"""Seeded calls of a function, from its specification (NAME.json)."""

import ast
import random
import struct
from dataclasses import dataclass
from typing import Any

from .cores import ARM, RISCV, SP, VECTORS, Architecture

Spec = dict[str, Any]
FORMATS = {"i8": "b", "u8": "B", "i16": "h", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f"}
PAGE, STATE_BYTES = 4096, 768
STACK, STACK_BYTES, CALLER_BYTES = 0x5F000000, 8 * PAGE, 1024
LAYOUTS = ("end", "start", "middle")
"""Where a buffer lies in its pages. Those on either side are unmapped."""


@dataclass(frozen=True)
class Case:
    label: str
    state: bytes
    memory: dict[int, bytes]
    """By address, the stack first."""
    callers_frame: int
    """The offset in the stack from which nothing may change."""

    def encode(self) -> bytes:
        table = b"".join(struct.pack("<II", at, len(data)) for at, data in self.memory.items())
        return self.state + table.ljust(256, b"\0") + b"".join(self.memory.values())


def _evaluate(expression: str | int, n: int) -> int:
    def value(node: ast.expr) -> int:
        match node:
            case ast.Constant(value=int(number)):
                return number
            case ast.Name(id="n"):
                return n
            case ast.BinOp(left, ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.FloorDiv() as op, right):
                a, b = value(left), value(right)
                return {ast.Add: a + b, ast.Sub: a - b, ast.Mult: a * b}.get(type(op), a // (b or 1))
        raise ValueError(f"not an integer expression in n: {expression}")

    return value(ast.parse(str(expression), mode="eval").body)


def _format(arg: Spec) -> str:
    return FORMATS[arg.get("type", "i32")]


def _values(rng: random.Random, arg: Spec, count: int, edge_share: float) -> list[Any]:
    span = 1 << 8 * struct.calcsize(_format(arg))
    kind = arg.get("type", "i32")[0]
    least, most = {"f": (-1, 1), "i": (-span // 2, span // 2 - 1), "u": (0, span - 1)}[kind]
    low, high = arg.get("min", least), arg.get("max", most)
    edges = [v for v in (low, -1, 0, 1, high) if low <= v <= high]
    draw = rng.uniform if kind == "f" else rng.randint
    return [rng.choice(edges) if rng.random() < edge_share else draw(low, high) for _ in range(count)]


def _buffers(spec: Spec, n: int, layout: str, rng: random.Random) -> tuple[dict[int, bytes], dict[str, int]]:
    memory, addresses = {}, {}
    pointers = [arg for arg in spec["args"] if arg["kind"] in ("in", "out", "inout")]
    for index, owner in enumerate(arg for arg in pointers if "alias" not in arg):
        width = struct.calcsize(_format(owner))
        members = [(owner, 0)]
        for arg in pointers:
            name, _, elements = arg.get("alias", "").replace(" ", "").partition("+")
            if name == owner["name"]:
                members.append((arg, int(elements or 0) * width))
        extent = max(skip + _evaluate(arg["len"], n) * struct.calcsize(_format(arg)) for arg, skip in members)
        align = max(arg.get("align", struct.calcsize(_format(arg))) for arg, _ in members)
        image = bytearray(rng.randbytes((extent // PAGE + 2) * PAGE))
        base = {"end": (len(image) - extent) // align * align, "start": 0, "middle": 2048 + align * rng.randrange(16)}[
            layout
        ]
        segment = 0x60000000 + index * 0x1000000
        for arg, skip in members:
            addresses[arg["name"]] = segment + base + skip
            values = _values(rng, arg, _evaluate(arg["len"], n), LAYOUTS.index(layout) / 3)
            struct.pack_into(f"<{len(values)}{_format(arg)}", image, base + skip, *values)
        memory[segment] = bytes(image)
    return memory, addresses


def case(spec: Spec, architecture: Architecture, n: int, layout: str) -> Case:
    rng = random.Random(f"{n} {layout}")
    memory, addresses = _buffers(spec, n, layout, rng)
    state, stack = bytearray(rng.randbytes(STATE_BYTES)), bytearray(rng.randbytes(STACK_BYTES))
    at = STACK_BYTES - CALLER_BYTES - architecture.stack_alignment * rng.randrange(4)
    struct.pack_into("<Q", state, 8 * SP, STACK + at)
    integers, floats = iter(architecture.arguments), iter(architecture.float_arguments)
    for arg in spec["args"]:
        if arg["kind"] == "scalar":
            value = _values(rng, arg, 1, 0)[0]
        else:
            value = _evaluate(arg.get("len", "n"), n) if arg["kind"] == "size" else addresses[arg["name"]]
        if arg["kind"] == "scalar" and arg.get("type") == "f32":
            register = next(floats)
            place = 16 * (register // 2) + 4 * (register % 2) if architecture is ARM else 16 * register
            struct.pack_into("<f", state, VECTORS + place, value)
            if architecture is RISCV:  # A single is boxed as a NaN.
                struct.pack_into("<i", state, VECTORS + place + 4, -1)
            continue
        if architecture is RISCV and arg["kind"] == "scalar" and arg.get("type") == "u32":  # Words are sign-extended.
            value -= (value & 1 << 31) << 1
        word = (value % (1 << 8 * architecture.word)).to_bytes(architecture.word, "little")
        if (slot := next(integers, None)) is not None:
            state[8 * slot : 8 * slot + len(word)] = word
        else:
            stack[at : at + len(word)] = word
            at += len(word)
    return Case(f"n={n}, buffers at the {layout} of their pages", bytes(state), {STACK: bytes(stack), **memory}, at)
