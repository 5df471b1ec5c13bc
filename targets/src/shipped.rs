//! The shipped cores, compiled into static tables.

use pipewright::{Machine, Target, machine};

machine!(shipped = "cortex-a8");
machine!(shipped = "cortex-a9");
machine!(shipped = "c64x+");
machine!(shipped = "c674x");

/// Every shipped core.
pub fn all() -> [&'static Machine; 4] {
    [CortexA8::machine(), CortexA9::machine(), C64xPlus::machine(), C674x::machine()]
}

/// The shipped core called `name`, such as `cortex-a8` or `c64x+`, in any letter case.
pub fn named(name: &str) -> Option<&'static Machine> {
    all().into_iter().find(|machine| machine.name.eq_ignore_ascii_case(name))
}
