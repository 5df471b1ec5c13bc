//! Units, reservations, constraints, timing statements and bypasses.

use super::{Arm, Expr, Guarded, Name, Number, Reference, SideRef, Spanned, Window};
use crate::compile::sources::Span;
use crate::{Choice, ConstraintKind};

#[derive(Debug)]
pub struct Unit {
    pub name: Name,
    pub side: Option<SideRef>,
    pub spelling: String,
    pub doc: String,
    pub is_private: bool,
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

#[derive(Debug)]
pub enum Placement {
    Repeat(Expr),
    Delay(Window),
}

#[derive(Debug)]
pub struct Constraint {
    /// `None` for an exclusion.
    pub kind: Option<ConstraintKind>,
    pub includes_own: bool,
    pub units: Vec<Reference>,
    pub patterns: Vec<Vec<Reference>>,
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
    Writeback(Window),
    Stepwise,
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
