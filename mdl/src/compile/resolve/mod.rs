//! What each name means in one `cpu`, with all that it inherits.

mod lineage;
mod mentions;
mod names;
mod namespace;
mod registers;
mod runs;
mod sets;
mod settings;
mod sides;
mod units;

use std::cell::{Cell, RefCell};
use std::ops::RangeInclusive;
use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};

pub use self::lineage::{Blocks, Lineage};
pub use self::mentions::{PatternMention, Tested};
use self::namespace::Namespace;
pub use self::registers::RegisterFile;
pub use self::sets::{Members, fits};
pub use self::settings::{Allowance, Settings, choose};
pub use self::sides::Sides;
pub use self::units::Units;
use super::budget::Budget;
use super::diagnostic::{Outcome, Problem, Reported, Reporter};
use super::limits::{MAX_CYCLES, MAX_ENTRIES};
use super::sources::Span;
use super::syntax::ast::{self, Item};
use crate::UnitId;

/// A position in [`Scope::insns`].
pub type InsnId = usize;

/// What a name in an expression or a set stands for, unless the form at hand gives it a meaning.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    Const(&'a ast::Const),
    Stage(i64),
    Insn(InsnId),
    Group(&'a ast::Group),
}

/// What a name in a reservation stands for.
#[derive(Clone, Copy)]
pub enum Resource<'a> {
    Unit(UnitId),
    /// The first of one for each side.
    Units(UnitId),
    Let(&'a ast::Let),
}

/// The names that forms bring with them.
#[derive(Default)]
pub struct Vocabulary<'a> {
    pub labels: FxHashSet<&'a str>,
    pub variables: FxHashSet<&'a str>,
    pub operands: FxHashSet<&'a str>,
}

/// The declarations of one `cpu`. Every unknown name and every cycle among them has been reported.
pub struct Scope<'a> {
    pub reporter: &'a Reporter,
    pub budget: &'a Budget<'a>,
    pub lineage: Lineage<'a>,
    pub settings: Settings<'a>,
    pub sides: Sides<'a>,
    pub registers: RegisterFile,
    pub units: Units,
    /// Every `insn` and `class`.
    pub insns: Vec<&'a ast::Insn>,
    pub values: Namespace<Value<'a>>,
    pub resources: Namespace<Resource<'a>>,
    pub operands: Namespace<&'a ast::Operand>,
    pub vocabulary: Vocabulary<'a>,
    pub patterns: Vec<PatternMention<'a>>,
    /// The names in reservations and constraints, and those that misspelt ones were probably meant to be.
    pub mentioned: FxHashSet<String>,
    /// Whether a declaration or a set is at fault, so that any instruction's timing may be other than was meant.
    pub is_doubtful: bool,
    /// Set whenever an expression looks at the mnemonic.
    pub saw_mnemonic: Cell<bool>,
    /// The members of the groups met so far, by the place of their names.
    groups: RefCell<FxHashMap<Span, Rc<Members>>>,
}

impl<'a> Scope<'a> {
    pub fn new(lineage: Lineage<'a>, reporter: &'a Reporter, budget: &'a Budget<'a>) -> Outcome<Self> {
        let size = lineage.items().map(|(_, item)| item.span.range().len() / 2).sum();
        budget.spend(lineage.cpu.name.span, size)?;
        let errors = reporter.errors();
        let sides = Sides::new(&lineage, reporter)?;
        let mut scope = Self {
            reporter,
            budget,
            settings: Settings::new(&lineage, reporter),
            registers: RegisterFile::new(&lineage, &sides, reporter, budget)?,
            sides,
            lineage,
            units: Units::default(),
            insns: Vec::new(),
            values: Namespace::default(),
            resources: Namespace::default(),
            operands: Namespace::default(),
            vocabulary: Vocabulary::default(),
            patterns: Vec::new(),
            mentioned: FxHashSet::default(),
            is_doubtful: false,
            saw_mnemonic: Cell::new(false),
            groups: RefCell::default(),
        };
        for (block, item) in scope.lineage.items().collect::<Vec<_>>() {
            scope.declare(block, &item.value)?;
        }
        scope.is_doubtful = reporter.errors() > errors;
        names::check(&mut scope);
        Ok(scope)
    }

    /// Reports that a table of the machine is full.
    pub fn too_many(&self, what: &str, span: Span) -> Reported {
        let message = format!("there are more than {MAX_ENTRIES} {what}");
        self.reporter.report_once(&message, Problem::error(span, &message))
    }

    fn declare(&mut self, block: usize, item: &'a Item) -> Outcome<()> {
        let reporter = self.reporter;
        match item {
            Item::Const(own) => self.values.redeclare(&own.name, Value::Const(own), "const", block, reporter),
            Item::Group(own) => self.values.redeclare(&own.name, Value::Group(own), "group", block, reporter),
            Item::Let(own) => self.resources.redeclare(&own.name, Resource::Let(own), "let", block, reporter),
            Item::Insn(insn) if self.values.declare(&insn.name, Value::Insn(self.insns.len()), reporter) => {
                self.insns.push(insn);
            }
            Item::Operand(operand) => match self.registers.declaration(&operand.name.value) {
                Some(first) => drop(reporter.report(namespace::duplicate(&operand.name, first))),
                None => drop(self.operands.declare(&operand.name, operand, reporter)),
            },
            Item::Stages { names, from } => {
                let first = from.as_ref().map_or(Ok(0), |from| within(from, 0..=MAX_CYCLES, "a stage", reporter));
                let names = runs::new_names(names, reporter, self.budget)?;
                for (cycle, name) in (first.unwrap_or(0)..).zip(&names) {
                    self.values.declare(name, Value::Stage(cycle), reporter);
                }
            }
            Item::Units(units) => units.iter().try_for_each(|unit| self.declare_unit(unit))?,
            _ => {}
        }
        Ok(())
    }
}

/// `number`, if it lies in `range`. `what` names it for the error.
pub fn within(number: &ast::Number, range: RangeInclusive<i64>, what: &str, reporter: &Reporter) -> Outcome<i64> {
    if range.contains(&number.value) {
        return Ok(number.value);
    }
    let (least, most) = range.into_inner();
    Err(reporter.error(number.span, format!("{what} must be from {least} to {most}, not {}", number.value)))
}

/// The greatest common divisor.
pub fn gcd(left: u32, right: u32) -> u32 {
    if right == 0 { left } else { gcd(right, left % right) }
}
