//! The C6000 EABI: which registers carry what.

use pipewright::code::{Function, Part};
use pipewright::{Machine, RegClassId, RegSet, Register};

/// The registers of the first ten arguments. One of 64 bits takes the register above as well.
const ARGUMENTS: [&str; 10] = ["A4", "B4", "A6", "B6", "A8", "B8", "A10", "B10", "A12", "B12"];
/// What a function must give back as it found it, apart from the data and stack pointers.
const PRESERVED: [&str; 10] = ["A10", "A11", "A12", "A13", "A14", "A15", "B10", "B11", "B12", "B13"];
/// The pointers that the AMR register can make circular.
const CIRCULAR: [&str; 8] = ["A4", "A5", "A6", "A7", "B4", "B5", "B6", "B7"];

/// The registers and classes of a description that the dialect relies on.
#[derive(Debug)]
pub(super) struct Abi {
    pub single: RegClassId,
    pub pair: RegClassId,
    /// The class of the loop buffer's count, and its one register.
    pub count: (RegClassId, Register),
    /// The first is also that of the result.
    pub arguments: Vec<Register>,
    /// Holds the return address.
    pub link: Register,
    pub stack: Register,
    pub preserved: RegSet,
    /// What a call destroys.
    pub clobbered: RegSet,
    pub circular: RegSet,
    /// What the description or the user reserves.
    pub reserved: RegSet,
    /// Those of them that nothing may write unasked. The stack pointer and the loop buffer's count are reserved for the
    /// code that we add, so they are among them only if the user says so.
    pub untouchable: RegSet,
}

impl Abi {
    /// `None` if `machine` lacks something of the `c6000` instruction set. The user has reserved `asked`.
    pub fn of(machine: &Machine, asked: RegSet) -> Option<Self> {
        let registers = &machine.registers;
        let set =
            |names: &[&str]| names.iter().map(|name| Some(registers.named(name)?.first)).collect::<Option<RegSet>>();
        let (single, preserved) = (registers.class_named("R")?, set(&PRESERVED)?);
        Some(Self {
            single,
            pair: registers.class_named("Pair")?,
            count: (registers.class_named("Count")?, registers.named("ILC")?),
            arguments: ARGUMENTS.iter().map(|name| registers.named(name)).collect::<Option<_>>()?,
            link: registers.named("B3")?,
            stack: registers.named("B15")?,
            preserved,
            clobbered: machine[single].units() - preserved - registers.reserved - asked,
            circular: set(&CIRCULAR)?,
            reserved: registers.reserved | asked,
            untouchable: (registers.reserved - set(&["B14", "B15", "ILC"])?) | asked,
        })
    }

    /// The general register called `name`.
    pub fn named(&self, machine: &Machine, name: &str) -> Option<Register> {
        // No general register has a longer name, and most variables do.
        let register = (name.len() <= 3).then(|| machine.registers.named(name))??;
        machine[self.single].contains(register).then_some(register)
    }

    pub fn is_untouchable(&self, register: Register) -> bool {
        register.units().any(|unit| self.untouchable.contains(unit))
    }

    /// A new value of `lanes` words.
    pub fn variable(&self, function: &mut Function<'_>, lanes: u8) -> Part {
        let value = function.value(if lanes == 1 { self.single } else { self.pair });
        function.whole(value)
    }

    /// A new value that is `register`.
    pub fn fixed(&self, function: &mut Function<'_>, register: Register) -> Part {
        let class = match register.lanes {
            _ if register == self.count.1 => self.count.0,
            1 => self.single,
            _ => self.pair,
        };
        let value = function.fixed(class, register.first);
        function.whole(value)
    }

    /// The pair that two machine registers make, if they do.
    pub fn fixed_pair(&self, function: &mut Function<'_>, high: Part, low: Part) -> Option<Part> {
        let pair = Register { first: function.register(low)?.first, lanes: 2 };
        let is_pair =
            function.machine[self.pair].contains(pair) && function.register(high)?.first == pair.first.plus(1);
        is_pair.then(|| self.fixed(function, pair))
    }
}
