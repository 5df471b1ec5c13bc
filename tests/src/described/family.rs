//! The little that a generator has to know of a family beyond its description.

use pipewright::Machine;

/// In each text, `{0}` and `{1}` stand for registers or numbers, and `{label}` for a label.
#[derive(Debug)]
pub struct Family {
    /// The shipped cores. The first has every form.
    pub cores: &'static [&'static str],
    /// How the names of its compiler and of its qemu start.
    pub architecture: &'static str,
    /// What a file starts with.
    pub head: &'static str,
    /// The registers of the first three arguments, and then three more that a call may change.
    pub(super) scratch: [&'static str; 6],
    /// Sets `{0}` to the number `{1}`.
    pub(super) constant: &'static str,
    pub(super) call: &'static str,
    /// Each goes to `{label}` on some condition of `{0}` and `{1}`.
    pub(super) branches: &'static [&'static str],
    /// Each counts `{0}` down, which is the fifth of [`Self::scratch`], and goes to `{label}` while it is above zero.
    pub(super) counters: &'static [&'static str],
    /// Goes to `{label}` if `{0}` and `{1}` differ.
    pub(super) unless_equal: &'static str,
    /// Overwrites the stack below sp, and changes no register.
    pub interrupt: &'static str,
}

/// ARMv8.2-A.
pub const AARCH64: Family = Family {
    cores: &["cortex-a55", "cortex-a53"],
    architecture: "aarch64",
    head: "\t.arch armv8.2-a+crypto+crc+fp16+dotprod+rcpc\n\t.text\n",
    scratch: ["x0", "x1", "x2", "x3", "x4", "x5"],
    constant: "mov {0}, #{1}",
    call: "bl {label}",
    branches: &[
        "cmp {0}, {1}; b.lo {label}",
        "tbz {0}, #3, {label}",
        "tst {0}, #4; b.ne {label}",
        "b.gt {label}",
        "cbz {0}, {label}",
    ],
    counters: &[
        "subs {0}, {0}, #1; b.gt {label}",
        "sub {0}, {0}, #1; cbnz {0}, {label}",
        "sub {0}, {0}, #1; cmp {0}, #0; b.ne {label}",
        "subs w4, w4, #1; b.ne {label}",
        "sub w4, w4, #1; cbnz w4, {label}",
        "cmp w4, #1; sub w4, w4, #1; b.ne {label}",
    ],
    unless_equal: "cmp {0}, {1}; b.ne {label}",
    interrupt: ".irp at, 16, 32, 48, 64, 96, 128, 192, 256; stp xzr, xzr, [sp, #-\\at]; .endr",
};

/// RV64GC.
pub const RISCV64: Family = Family {
    cores: &["sifive-u74"],
    architecture: "riscv64",
    head: "\t.text\n",
    scratch: ["a0", "a1", "a2", "a3", "a4", "a5"],
    constant: "li {0}, {1}",
    call: "call {label}",
    branches: &["bltu {0}, {1}, {label}", "bge {0}, {1}, {label}", "bgtz {0}, {label}"],
    counters: &[
        "addi {0}, {0}, -1; bnez {0}, {label}",
        "addiw {0}, {0}, -1; bgtz {0}, {label}",
        "addiw {0}, {0}, -1; bnez {0}, {label}",
    ],
    unless_equal: "bne {0}, {1}, {label}",
    interrupt: ".irp at, 8, 16, 24, 32, 48, 64, 96, 128, 192, 256; sd zero, -\\at(sp); .endr",
};

impl Family {
    /// The core at `position` among [`Self::cores`], counted round and round.
    pub fn core(&self, position: usize) -> &'static Machine {
        pipewright_targets::named(self.cores[position % self.cores.len()]).expect("a shipped core")
    }
}
