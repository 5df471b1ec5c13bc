//! Instruction forms: how instructions are written, and what their operands do.

use super::{Abi, AsmIdiom, ClassId, FormId, Formula, Packed, PortId, RegClassId, Register, Table, Text};

/// The instruction set, as one processor implements it.
#[derive(Clone, Debug, Default)]
pub struct Isa {
    /// The name of the `isa` in its description, then the names of those that it extends.
    pub families: Table<Text>,
    /// Every mnemonic, in lower case and sorted.
    pub mnemonics: Packed<Mnemonic>,
    /// By [`FormId`].
    pub forms: Packed<Form>,
    /// The registers that can guard an instruction, on a machine with predicates.
    pub guards: Option<RegClassId>,
    /// What `assembly` declares, each at most once.
    pub marks: Table<(Mark, Text)>,
    /// The calling convention, if the description has one.
    pub abi: Option<Abi>,
    /// The instructions that a scheduler may write. Of those for one task and class, the first that suits is taken.
    pub idioms: Table<AsmIdiom>,
    /// How memory is divided, if two accesses of one cycle can wait for each other.
    pub banks: Option<MemoryBanks>,
}

/// Memory that is interleaved: consecutive runs of bytes lie in consecutive banks, and each serves one access a cycle.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct MemoryBanks {
    /// How many there are.
    pub count: u8,
    /// The bytes of each run.
    pub bytes: u8,
}

impl MemoryBanks {
    /// The bank that lies `offset` bytes after the start of bank 0.
    pub fn of(self, offset: i64) -> u32 {
        offset.div_euclid(self.bytes.into()).rem_euclid(self.count.into()) as u32
    }
}

/// A piece of assembly text that is no part of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    /// Starts a comment.
    Comment,
    /// Stands between statements on one line.
    Separator,
    /// Stands before an instruction that issues with the one above it.
    Parallel,
    /// The line before a packet.
    PacketStart,
    /// The line after a packet.
    PacketEnd,
    /// The statement that waits for one cycle.
    Nop,
    /// The line that tells the assembler that the code below is scheduled.
    Header,
    /// May stand before a number.
    Immediate,
    /// The arguments that tell LLVM's tools the architecture.
    Llvm,
    /// The suffixes that make an instruction conditional: each pair of opposites and the flags that it tests, between
    /// commas. The first pair means equal and unequal.
    Conditions,
}

/// One mnemonic, suffixes included.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mnemonic {
    /// Its spelling.
    pub name: Text,
    /// Its forms, in the description's order. None means that the family has it and this processor does not.
    pub forms: Table<FormId>,
}

/// One way to write an instruction, with its side and every operand case settled.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Form {
    /// The name of the `insn` that it was expanded from.
    pub name: Text,
    /// Its timing class.
    pub class: ClassId,
    /// The text after the mnemonic.
    pub template: Table<Piece>,
    /// Those that the template mentions, and then the implied registers.
    pub fields: Table<Field>,
    /// The fields that it writes with a known value. Formulas count operands by position in `fields`.
    pub results: Table<(u8, Formula)>,
    /// A number that is zero exactly if the flags that it writes say "equal".
    pub difference: Option<Formula>,
    /// Its access to memory.
    pub memory: Option<Transfer>,
    /// Its effect on control flow.
    pub control: Control,
    /// Two fields that can change places without changing the result.
    pub swaps: Option<(u8, u8)>,
    /// Words that the description attaches for the family's dialect, such as `unguarded`.
    pub tags: Table<Text>,
    /// A result that may not share its register with any operand that is read.
    pub early: Option<u8>,
    /// The greatest distance in bytes at which its label may lie, if that is limited.
    pub reach: Option<u32>,
    /// Its sizes in bytes, each with a test in which a register stands for its number. The last that holds is right, and
    /// without any it is 4.
    pub sizes: Table<(u8, Option<Formula>)>,
}

/// A part of a template.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Piece {
    /// Printed as it is; read without regard to letter case and white space.
    Literal(Text),
    /// The field at this position.
    Field(u8),
    /// The spellings of the units taken, in the order of their declaration. It is optional when reading.
    Unit,
}

/// An operand of a form.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Field {
    /// Its name, which the timing class knows it by.
    pub port: PortId,
    /// What can stand there.
    pub kind: FieldKind,
}

/// What can stand in a [`Field`].
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum FieldKind {
    /// A register of a class.
    Register(RegClassId, Direction),
    /// A register that the text does not mention, such as a flag.
    Implied(Register, Direction),
    /// Registers between braces, each written out or as part of a range.
    List {
        /// The class of each.
        class: RegClassId,
        /// What is done to each.
        direction: Direction,
        /// How many there are.
        length: u8,
        /// The distance from each to the next, in registers; `None` if they need only ascend.
        stride: Option<u8>,
        /// What follows the name of each, such as `.16b`.
        suffix: Text,
        /// Whether the first register of the class may follow the last.
        wraps: bool,
    },
    /// A number known when the file is read.
    Number {
        /// The least.
        min: i64,
        /// The greatest.
        max: i64,
        /// What it must be a multiple of.
        step: i64,
    },
    /// A number known when the file is read, for which this formula of it is not zero.
    Tested(Formula),
    /// Any expression, whether its value is known or left to the assembler.
    Expression,
    /// One of a few words, such as the kind of a shift.
    Word(Table<Text>),
}

/// What an instruction does to a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Direction {
    /// Reads it.
    In,
    /// Writes all of it.
    Out,
    /// Reads it, and writes it.
    InOut,
}

/// An access to memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Transfer {
    /// Whether it writes.
    pub is_store: bool,
    /// The address of the lowest byte, if a formula can give it.
    pub address: Option<Formula>,
    /// The number of bytes.
    pub bytes: u16,
}

/// A form's effect on control flow.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Control {
    /// None.
    Continue,
    /// It branches to the label or the register in a field.
    Branch {
        /// The field's position.
        target: u8,
        /// A test of its own, beside any guard: it branches if this is not zero.
        condition: Option<Formula>,
    },
    /// It calls the label or the register in the field at this position.
    Call(u8),
    /// Nothing may move across it.
    Barrier,
}

impl FieldKind {
    /// Whether this is a number's field, and `value` fits it.
    pub fn holds(&self, value: i64) -> bool {
        match self {
            &Self::Number { min, max, step } => (min..=max).contains(&value) && value % step == 0,
            Self::Tested(test) => test.value(64, |_| Some(value)).is_some_and(|outcome| outcome != 0),
            _ => false,
        }
    }

    /// Whether only some numbers can stand there.
    pub fn is_number(&self) -> bool {
        matches!(self, Self::Number { .. } | Self::Tested(_))
    }
}

impl Isa {
    /// The text of `mark`, if the description gives one.
    pub fn mark(&self, mark: Mark) -> Option<&str> {
        self.marks.iter().find(|(own, _)| *own == mark).map(|(_, text)| &**text)
    }

    /// The position in [`Self::mnemonics`] of `name`, in any letter case.
    pub fn mnemonic(&self, name: &str) -> Option<u16> {
        let lower = name.bytes().map(|byte| byte.to_ascii_lowercase());
        self.mnemonics.binary_search_by(|entry| entry.name.bytes().cmp(lower.clone())).ok().map(|index| index as u16)
    }
}

impl FieldKind {
    /// What is done to its registers, if it has any.
    pub fn direction(&self) -> Option<Direction> {
        match *self {
            Self::Register(_, direction) | Self::Implied(_, direction) | Self::List { direction, .. } => {
                Some(direction)
            }
            Self::Number { .. } | Self::Tested(_) | Self::Expression | Self::Word(_) => None,
        }
    }
}

impl Form {
    /// Whether the description attached `tag`.
    pub fn has_tag(&self, tag: &str) -> bool {
        self.tags.iter().any(|own| own == tag)
    }
}
