//! Expressions.

use super::{Arm, Name, Spanned};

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
