"""The architectures and cores: their tools, their calling conventions, and the code that enters a function.

The driver keeps every register in `state`: 32 integer slots of 8 bytes, of which SP holds the stack pointer, and then
32 vector or floating-point slots of 16 bytes.
"""

from collections.abc import Iterable
from dataclasses import dataclass

SP, VECTORS = 31, 256


def _each(template: str, registers: Iterable[int]) -> str:
    return "\n".join(template.format(n=n, slot=8 * n, vector=VECTORS + 16 * n) for n in registers)


def _aarch64() -> str:
    state = "adrp x30, state\nadd x30, x30, :lo12:state"
    own_stack = "adrp x0, stack_top\nadd x0, x0, :lo12:stack_top\nmov sp, x0"
    return f"""
_start: {own_stack}\nbl load_case\n{state}\nldr x0, [x30, #{8 * SP}]\nmov sp, x0
{_each("ldr q{n}, [x30, #{vector}]", range(32))}\n{_each("ldr x{n}, [x30, #{slot}]", range(30))}
bl FUNCTION\n_returned: {state}
{_each("str q{n}, [x30, #{vector}]", range(32))}\n{_each("str x{n}, [x30, #{slot}]", range(30))}
mov x0, sp\nstr x0, [x30, #{8 * SP}]\n{own_stack}\nbl dump_case\nb _start
system_call: mov x8, x0\nldp x2, x3, [x1, #16]\nldp x4, x5, [x1, #32]\nldp x0, x1, [x1]\nsvc #0\nret
"""


def _arm() -> str:
    state = "movw lr, #:lower16:state\nmovt lr, #:upper16:state"
    own_stack = "movw r0, #:lower16:stack_top\nmovt r0, #:upper16:stack_top\nmov sp, r0"
    return f""".syntax unified\n.thumb\n.thumb_func
_start: {own_stack}\nbl load_case\n{state}\nldr r0, [lr, #{8 * SP}]\nmov sp, r0
{_each("vldr d{n}, [lr, #{vector}]", range(16))}\n{_each("ldr r{n}, [lr, #{slot}]", range(13))}
bl FUNCTION\n_returned: {state}
{_each("vstr d{n}, [lr, #{vector}]", range(16))}\n{_each("str r{n}, [lr, #{slot}]", range(13))}
mov r0, sp\nstr r0, [lr, #{8 * SP}]\n{own_stack}\nbl dump_case\nb _start
.thumb_func
system_call: push {{r4, r5, r7, lr}}\nmov r7, r0\nldm r1, {{r0-r5}}\nsvc #0\npop {{r4, r5, r7, pc}}
"""


def _riscv() -> str:
    arguments = "\n".join(f"ld a{n}, {8 * n}(t0)" for n in range(6))
    # The stack pointer is x2, so slot SP is free to stand for it; x31 is a scratch register.
    return f"""
_start: lla sp, stack_top\ncall load_case\nlla ra, state\nld sp, {8 * SP}(ra)
{_each("fld f{n}, {vector}(ra)", range(32))}\n{_each("ld x{n}, {slot}(ra)", range(3, 31))}
jal FUNCTION\n_returned: lla ra, state
{_each("fsd f{n}, {vector}(ra)", range(32))}\n{_each("sd x{n}, {slot}(ra)", range(3, 31))}
sd sp, {8 * SP}(ra)\nlla sp, stack_top\ncall dump_case\nj _start
system_call: mv a7, a0\nmv t0, a1\n{arguments}\necall\nret
"""


@dataclass(frozen=True)
class Architecture:
    triple: str
    qemu: str
    word: int
    stack_alignment: int
    arguments: range
    float_arguments: range
    preserved: tuple[int, ...]
    preserved_vectors: tuple[int, ...]
    """Those whose low 8 bytes a function keeps."""
    debugger_sp_pc: tuple[int, int]
    """The numbers that a debugger gives to these two."""
    driver: str


AARCH64 = Architecture(
    "aarch64-linux-gnu", "qemu-aarch64 -cpu max", 8, 16, range(8), range(8),
    (*range(19, 30), SP), (*range(8, 16),), (31, 32), _aarch64(),
)  # fmt: skip
ARM = Architecture(
    "arm-linux-gnueabihf", "qemu-arm -cpu max", 4, 8, range(4), range(16),
    (*range(4, 12), SP), (*range(8, 16),), (13, 15), _arm(),
)  # fmt: skip
RISCV = Architecture(
    "riscv64-linux-gnu", "qemu-riscv64", 8, 16, range(10, 18), range(10, 18),
    (3, 4, 8, 9, *range(18, 28), SP), (8, 9, *range(18, 28)), (2, 32), _riscv(),
)  # fmt: skip


@dataclass(frozen=True)
class Core:
    name: str
    architecture: Architecture
    gcc: str
    clang: str
    llvm: str
    """The triple for LLVM's disassembler and llvm-mca."""
    features: str = ""

    @property
    def compiler(self) -> list[str]:
        return [f"{self.architecture.triple}-gcc", *self.gcc.split()]

    @property
    def llvm_flags(self) -> list[str]:
        return [f"--mcpu={self.name}", *([f"--mattr={self.features}"] if self.features else [])]


CORES = {
    core.name: core
    for core in (
        Core("cortex-a55", AARCH64, "-mcpu=cortex-a55", "-mcpu=cortex-a55", "aarch64"),
        Core("cortex-a53", AARCH64, "-mcpu=cortex-a53", "-mcpu=cortex-a53", "aarch64"),
        Core(
            "cortex-m7",
            ARM,
            "-mcpu=cortex-m7 -mthumb -mfpu=fpv5-d16",
            "-mcpu=cortex-m7 -mthumb",
            "thumbv7em-none-eabihf",
        ),
        Core("cortex-a8", ARM, "-mcpu=cortex-a8 -marm -mfpu=neon", "-mcpu=cortex-a8 -marm -mfpu=neon", "armv7a"),
        Core(
            "sifive-u74",
            RISCV,
            "-march=rv64gc -mtune=sifive-7-series",
            "-march=rv64gc -mtune=sifive-u74",
            "riscv64",
            "+m,+a,+f,+d,+c",
        ),
    )
}
