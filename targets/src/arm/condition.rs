//! Condition codes.

use pipewright::assembly::conditions;
use pipewright::code::{Guard, Inst, Operand, Role, Test};

use crate::gnu::registers::{self, Core};

const NAMES: [&str; 14] = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"];

/// A condition other than "always", by its encoding. Each odd one is the opposite of the one before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Condition(u8);

impl Condition {
    /// Reads a suffix in lower case. `al` is `Some(None)`.
    pub fn read(suffix: &str) -> Option<Option<Self>> {
        let own_name = match suffix {
            "al" => return Some(None),
            "hs" => "cs",
            "lo" => "cc",
            other => other,
        };
        NAMES.iter().position(|&name| name == own_name).map(|code| Some(Self(code as u8)))
    }

    /// The condition that [`Self::guard`] made `guard` from.
    pub fn of(guard: Option<Guard>) -> Option<Self> {
        let guard = guard?;
        let Test::Code(code @ ..7) = guard.test else { return None };
        Some(Self(2 * code + u8::from(guard.negated)))
    }

    pub fn guard(self) -> Guard {
        Guard { test: Test::Code(self.0 / 2), negated: self.0 % 2 == 1 }
    }

    pub fn name(self) -> &'static str {
        NAMES[usize::from(self.0)]
    }

    pub fn opposite(self) -> Self {
        Self(self.0 ^ 1)
    }

    /// `inst` under it, with the flags that it tests.
    pub fn apply(self, core: &Core<'_>, inst: Inst) -> Inst {
        let flags = conditions(core.machine).nth(usize::from(self.0 / 2)).into_iter().flat_map(|(_, flags)| flags);
        let mut inst = inst.guarded(self.guard());
        inst.is_if_unequal = self.name() == "ne";
        inst.operands.extend(flags.map(|flag| Operand::new(registers::part(flag), Role::Guard)));
        inst
    }
}
