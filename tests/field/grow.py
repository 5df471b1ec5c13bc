"""Prints a large input for the cases that limit time and memory. Usage: grow.py SHAPE SIZE"""

import random
import sys


def function(body: list[str]) -> list[str]:
    head = [".syntax unified", ".arch armv7-a", ".arm", ".global f", ".type f, %function", "f:", "push {r4, lr}"]
    return [line if line.endswith(":") else f"\t{line}" for line in (*head, *body, "pop {r4, pc}", ".size f, .-f")]


def exits(count: int) -> list[str]:
    """Many branches to one label."""
    return function(
        ["ldr r4, [r0], #4", "cmp r4, r1", "beq .Lout", "add r1, r1, r4"] * count + [".Lout:", "mov r0, r1"]
    )


def slots(count: int) -> list[str]:
    """Up to 1,000 stack slots that are live across as many small `if`s."""
    rng = random.Random(1)
    body = ["sub sp, sp, #4096", *(f"str r{i % 4}, [sp, #{4 * i}]" for i in range(count))]
    for i in range(count):
        a, b, c = (f"[sp, #{4 * rng.randrange(count)}]" for _ in range(3))
        body += [
            f"ldr r2, {a}",
            f"ldr r3, {b}",
            "cmp r2, r3",
            f"beq .L{i}",
            "add r2, r2, r3",
            f"str r2, {c}",
            f".L{i}:",
        ]
    return function([*body, "mov r0, r2", "add sp, sp, #4096"])


def nest(depth: int) -> list[str]:
    """Loops within loops."""
    heads = [line for i in range(depth) for line in (f".Lhead{i}:", "ldrb r4, [r0], #1", "eor r2, r4, r2, ror #1")]
    tails = [line for i in reversed(range(depth)) for line in ("add r1, r1, r2", "tst r1, #3", f"beq .Lhead{i}")]
    return function([*heads, *tails, "mov r0, r1"])


SHAPES = {"exits": exits, "slots": slots, "nest": nest}

if __name__ == "__main__":
    lines = SHAPES[sys.argv[1]](int(sys.argv[2]))
    print("\n".join(lines))
