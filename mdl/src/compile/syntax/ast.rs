//! A description as it was written. Chains of operators are lists, so only brackets make the tree deeper.

use crate::compile::sources::Span;
use crate::{Choice, ConstraintKind, Direction, Pipeline};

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
}

#[derive(Debug)]
pub struct Unit {
    pub name: Name,
    pub side: Option<SideRef>,
    pub spelling: String,
    pub doc: String,
}

#[derive(Debug)]
pub struct Let {
    pub name: Name,
    pub parameters: Vec<Name>,
    pub value: Reservation,
}

pub type Reservation = Spanned<ReservationKind>;

#[derive(Debug)]
pub enum ReservationKind {
    Nothing,
    Named(Reference),
    Sequence(Vec<Reservation>),
    /// Each with the operator before it.
    Choice(Vec<(Option<Spanned<Choice>>, Reservation)>),
    /// Each with whether it may share units with those before it.
    Together(Vec<(bool, Reservation)>),
    Placed(Box<Reservation>, Vec<Placement>),
    If(Vec<Arm<Reservation>>),
}

/// One arm of `a if c else b`. The first whose condition is true or absent applies.
#[derive(Debug)]
pub struct Arm<T> {
    pub value: T,
    pub condition: Option<Expr>,
}

#[derive(Debug)]
pub enum Placement {
    Repeat(Expr),
    Delay(Window),
}

/// `first` or `first..last`.
#[derive(Debug)]
pub struct Window {
    pub first: Expr,
    pub last: Option<Expr>,
}

#[derive(Debug)]
pub struct Constraint {
    /// `None` for an exclusion.
    pub kind: Option<ConstraintKind>,
    pub includes_own: bool,
    pub units: Vec<Reference>,
    pub patterns: Vec<Vec<Reference>>,
}

/// An `insn`, or a `class`, which is one with timing instead of syntax.
#[derive(Debug)]
pub struct Insn {
    pub name: Name,
    pub side: Option<SideRef>,
    pub doc: String,
    pub mnemonics: Vec<Mnemonic>,
    pub syntaxes: Vec<Case>,
    pub effects: Vec<Effect>,
    pub timing: Vec<Statement>,
}

impl Insn {
    pub fn is_class(&self) -> bool {
        self.syntaxes.is_empty()
    }
}

pub type Mnemonic = Spanned<Vec<MnemonicPart>>;

#[derive(Debug)]
pub enum MnemonicPart {
    Text(String),
    Options { variable: Option<Name>, options: Vec<Mnemonic> },
    Attributes(Vec<(Name, Option<i64>)>),
}

#[derive(Debug)]
pub struct Operand {
    pub name: Name,
    pub uniform: bool,
    pub parameters: Vec<Name>,
    pub cases: Vec<Case>,
}

#[derive(Debug)]
pub struct Case {
    pub span: Span,
    pub labels: Vec<Name>,
    pub kind: Type,
    pub condition: Option<Expr>,
    pub value: Option<Expr>,
    pub effects: Vec<Effect>,
}

#[derive(Debug)]
pub enum Type {
    Template(Vec<TemplatePart>),
    Expression,
    Words(Vec<String>),
    List { class: Reference, lengths: Range, stride: Option<Expr> },
    Range(Range),
    Named(Reference),
}

#[derive(Debug)]
pub struct Range {
    pub bounds: Window,
    pub step: Option<Expr>,
}

#[derive(Debug)]
pub enum TemplatePart {
    Literal(String),
    Unit,
    Hole(Hole),
}

/// An operand in a template.
#[derive(Debug)]
pub struct Hole {
    pub direction: Option<Direction>,
    pub name: Option<Name>,
    pub cases: Vec<Case>,
}

/// A statement or an effect, with its trailing `if`.
#[derive(Debug)]
pub struct Guarded<T> {
    pub kind: T,
    pub condition: Option<Expr>,
    pub span: Span,
}

pub type Effect = Guarded<EffectKind>;

#[derive(Debug)]
pub enum EffectKind {
    Result(Name, Expr),
    Implied { direction: Direction, registers: Vec<Reference>, name: Option<Name> },
    Transfer { is_store: bool, bytes: Expr, address: Option<Expr> },
    Swaps(Name, Name),
    Branch(Name, Option<Expr>),
    Call(Name),
    Barrier,
    Tags(Vec<Name>),
}

pub type Statement = Guarded<StatementKind>;

#[derive(Debug)]
pub enum StatementKind {
    Use(Reservation),
    Also(Reservation),
    /// Operands, among which `*` is a name, and when they are read.
    Read(Vec<(Vec<Name>, Window)>),
    Write(Vec<(Vec<Name>, Window)>),
    Latency(Vec<(Option<Name>, Expr)>),
    Delay(Expr),
    Provides(Vec<Name>, Option<Reference>),
}

#[derive(Debug)]
pub struct Group {
    pub name: Name,
    pub set: Set,
}

#[derive(Debug)]
pub struct Set {
    pub span: Span,
    /// Each with whether it is taken out.
    pub parts: Vec<(bool, Subset)>,
    pub condition: Option<Expr>,
}

#[derive(Debug)]
pub enum Subset {
    Pattern(Name),
    Nested(Set),
}

#[derive(Debug)]
pub struct Bypass {
    pub from: Vec<End>,
    pub to: Vec<End>,
    pub is_stall: bool,
    pub cycles: Number,
}

#[derive(Debug)]
pub struct End {
    pub set: Set,
    pub operand: Option<Name>,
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

pub type Expr = Spanned<ExprKind>;

#[derive(Debug)]
pub enum ExprKind {
    Number(i64),
    Name(String),
    /// `operand.label`
    Member(Name, Name),
    /// A pattern for the mnemonic.
    Pattern(String),
    Call(Name, Vec<Expr>),
    /// Prefix operators, innermost first.
    Prefixed(Vec<Prefix>, Box<Expr>),
    /// Operators of one precedence, applied from the left.
    Chain(Box<Expr>, Vec<(Binary, Expr)>),
    If(Vec<Arm<Expr>>),
}

#[derive(Clone, Copy, Debug)]
pub enum Prefix {
    Minus,
    Not,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Binary {
    Or,
    And,
    Equal,
    NotEqual,
    Less,
    LessEqual,
    Greater,
    GreaterEqual,
    BitOr,
    BitAnd,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
}

impl Binary {
    /// Every operator with its spelling, by precedence, loosest first.
    pub const LEVELS: [&[(&str, Self)]; 8] = [
        &[("||", Self::Or)],
        &[("&&", Self::And)],
        &[
            ("==", Self::Equal),
            ("!=", Self::NotEqual),
            ("<", Self::Less),
            ("<=", Self::LessEqual),
            (">", Self::Greater),
            (">=", Self::GreaterEqual),
        ],
        &[("|", Self::BitOr)],
        &[("&", Self::BitAnd)],
        &[("<<", Self::ShiftLeft), (">>", Self::ShiftRight), (">>>", Self::ShiftRightUnsigned)],
        &[("+", Self::Add), ("-", Self::Subtract)],
        &[("*", Self::Multiply), ("/", Self::Divide), ("%", Self::Remainder)],
    ];
}
