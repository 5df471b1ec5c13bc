//! Instructions: their mnemonics, operands and effects.

use super::{Expr, Guarded, Name, Reference, SideRef, Spanned, Statement, Window};
use crate::Direction;
use crate::compile::sources::Span;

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
    /// A number for which this is true.
    Tested(Expr),
    Words(Vec<String>),
    List {
        class: Reference,
        lengths: Box<Range>,
        stride: Option<Expr>,
        suffix: String,
        wraps: bool,
    },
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

pub type Effect = Guarded<EffectKind>;

#[derive(Debug)]
pub enum EffectKind {
    Result(Name, Expr),
    Implied {
        direction: Direction,
        registers: Vec<Reference>,
        name: Option<Name>,
    },
    Transfer {
        is_store: bool,
        bytes: Expr,
        address: Option<Expr>,
    },
    Swaps(Name, Name),
    Branch(Name, Option<Expr>),
    Call(Name),
    Barrier,
    Tags(Vec<Name>),
    Early(Name),
    Reach(Expr),
    Compares(Expr),
    /// The bytes, and the test on its operands under which it has them.
    Size(Expr, Option<Expr>),
}
