//! A description as it was written. Chains of operators are lists, so only brackets make the tree deeper.

mod expressions;
mod instructions;
mod timing;

pub use self::expressions::*;
pub use self::instructions::*;
pub use self::timing::*;
use crate::Pipeline;
use crate::compile::sources::Span;

/// Something that was written, and where.
#[derive(Clone, Debug)]
pub struct Spanned<T> {
    pub value: T,
    pub span: Span,
}

pub type Name = Spanned<String>;
pub type Number = Spanned<i64>;

#[derive(Debug, Default)]
pub struct File {
    pub imports: Vec<Import>,
    pub blocks: Vec<Block>,
}

#[derive(Debug)]
pub enum Import {
    Shipped(Name),
    Path(Name),
}

/// An `isa` or a `cpu`.
#[derive(Debug)]
pub struct Block {
    pub kind: BlockKind,
    pub name: Name,
    pub doc: String,
    pub implements: Option<Name>,
    pub extends: Vec<Name>,
    pub items: Vec<Spanned<Item>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockKind {
    Isa,
    AbstractCpu,
    Cpu,
}

#[derive(Debug)]
pub enum Item {
    Pipeline(Pipeline),
    Issue(Number),
    Word(Number),
    ReadLimit(Number),
    LoopBuffer {
        interval: Number,
        length: Number,
        test: Option<Number>,
        has_masks: bool,
    },
    Guards(Name),
    Sides(Sides),
    Stages {
        names: Runs,
        from: Option<Number>,
    },
    Allow(Vec<Name>),
    /// Each mark's name, with its text.
    Assembly(Vec<(Name, Name)>),
    MemoryBanks {
        count: Number,
        bytes: Number,
    },
    Abi(Vec<AbiRule>),
    Idiom(Idiom),
    Const(Const),
    Bank(Bank),
    Registers(Registers),
    Aliases(Vec<(Name, Name)>),
    Reserved(Runs),
    Units(Vec<Unit>),
    Let(Let),
    Constraint(Constraint),
    Insn(Insn),
    Operand(Operand),
    Time(Set, Vec<Statement>),
    Group(Group),
    Unsupported(Set),
    Bypass(Bypass),
    Expect(Claim),
}

/// `stack sp align 16;`
#[derive(Debug)]
pub struct AbiRule {
    pub role: Name,
    pub registers: Runs,
    pub alignment: Option<Number>,
}

/// `idiom copy for X = "mv {to}, {from}";`
#[derive(Debug)]
pub struct Idiom {
    pub task: Name,
    pub class: Option<Name>,
    pub text: Name,
}

#[derive(Debug)]
pub struct Sides {
    pub variable: Name,
    pub labels: Vec<Name>,
}

/// `[s]`, `[~s]` or `[2]`.
#[derive(Debug)]
pub struct SideRef {
    pub label: Name,
    pub opposite: bool,
}

/// A use of a name: `L[s]`, `Addr(4)`.
#[derive(Debug)]
pub struct Reference {
    pub name: Name,
    pub side: Option<SideRef>,
    pub arguments: Vec<Expr>,
}

#[derive(Debug)]
pub struct Const {
    pub name: Name,
    pub value: Expr,
}

/// `r0..r7, lr - r3`
pub type Runs = Spanned<Vec<Run>>;

#[derive(Debug)]
pub struct Run {
    pub removed: bool,
    pub first: Name,
    pub last: Option<Name>,
}

#[derive(Debug)]
pub struct Bank {
    pub name: Name,
    pub side: Option<SideRef>,
    pub doc: String,
    pub bits: Number,
    /// One list for each side.
    pub names: Vec<Runs>,
}

#[derive(Debug)]
pub struct Registers {
    pub name: Name,
    pub doc: String,
    pub members: Runs,
    pub view: Option<View>,
    pub names: Option<Runs>,
    pub written: Option<Name>,
}

#[derive(Debug)]
pub enum View {
    Join { count: Number, step: Option<Number> },
    Split(Number),
    Low(Number),
}

/// One arm of `a if c else b`. The first whose condition is true or absent applies.
#[derive(Debug)]
pub struct Arm<T> {
    pub value: T,
    pub condition: Option<Expr>,
}

/// `first` or `first..last`.
#[derive(Debug)]
pub struct Window {
    pub first: Expr,
    pub last: Option<Expr>,
}

/// A statement or an effect, with its trailing `if`.
#[derive(Debug)]
pub struct Guarded<T> {
    pub kind: T,
    pub condition: Option<Expr>,
    pub span: Span,
}

#[derive(Debug)]
pub enum Claim {
    Latency(Subject, Subject, Figure),
    Cycles(Vec<Subject>, Figure),
    /// The figure counts repeats in that many cycles.
    Throughput(Vec<Subject>, Figure, i64),
    Tables(Figure),
    /// With whether it is meant to hold.
    Fact(Fact, bool),
}

#[derive(Debug)]
pub enum Fact {
    Packet(Vec<Subject>),
    Valid(Name),
    Overlap(Name, Name),
}

#[derive(Debug)]
pub enum Subject {
    Assembly(Name),
    Class(Name, Option<Name>),
}

/// `<= 4`
#[derive(Debug)]
pub struct Figure {
    pub comparison: Binary,
    pub number: i64,
    pub span: Span,
}
