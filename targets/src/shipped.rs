//! The shipped cores, compiled into static tables.
//!
//! Those of AArch64, Cortex-M and RISC-V each come with a feature, so that a user builds only the families that they use.

use pipewright::{Machine, Target, machine};

machine!(shipped = "cortex-a8");
machine!(shipped = "cortex-a9");
machine!(shipped = "c64x+");
machine!(shipped = "c674x");
#[cfg(feature = "aarch64")]
machine!(shipped = "cortex-a53");
#[cfg(feature = "aarch64")]
machine!(shipped = "cortex-a55");
#[cfg(feature = "cortex-m")]
machine!(shipped = "cortex-m7");
#[cfg(feature = "riscv")]
machine!(shipped = "sifive-u74");

/// Every shipped core that the crate's features include.
pub fn machines() -> impl Iterator<Item = &'static Machine> + Clone {
    const MACHINES: &[fn() -> &'static Machine] = &[
        CortexA8::machine,
        CortexA9::machine,
        #[cfg(feature = "aarch64")]
        CortexA53::machine,
        #[cfg(feature = "aarch64")]
        CortexA55::machine,
        #[cfg(feature = "cortex-m")]
        CortexM7::machine,
        #[cfg(feature = "riscv")]
        SifiveU74::machine,
        C64xPlus::machine,
        C674x::machine,
    ];
    MACHINES.iter().map(|machine| machine())
}

/// The four cores that need no feature.
#[deprecated = "`machines` lists every shipped core"]
pub fn all() -> [&'static Machine; 4] {
    [CortexA8::machine(), CortexA9::machine(), C64xPlus::machine(), C674x::machine()]
}

/// The shipped core called `name`, such as `cortex-a8` or `c64x+`, in any letter case.
pub fn named(name: &str) -> Option<&'static Machine> {
    machines().find(|machine| machine.name.eq_ignore_ascii_case(name))
}
