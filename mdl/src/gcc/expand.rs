//! Multiplies a reservation out into its alternatives, with the leftmost choice varying slowest.

use super::error::{Limit, Problem};
use super::expression::{Expression, Operator};
use crate::{Alternative, Choice, Reservation, Use};

const CYCLES: Limit = Limit("the number of cycles in the reservation", 4096);
const ALTERNATIVES: Limit = Limit("the number of alternatives in the reservation", 16_384);
const WORK: Limit = Limit("the size of the port's reservations, multiplied out,", 30_000_000);
const DEPTH: Limit = Limit("the depth of reservations that use each other", 24);

/// A reservation as the port writes it.
#[derive(Clone, Debug)]
pub(super) struct Definition {
    pub name: String,
    pub expression: Expression,
    /// Whether the operands of some `+` in it take one unit in the same cycle. GCC then takes the unit once.
    pub overlaps: bool,
}

/// One alternative, with the cycles that it lasts.
#[derive(Clone)]
struct Way {
    uses: Vec<Use>,
    cycles: usize,
}

#[derive(Clone)]
enum Progress {
    Waiting,
    Started,
    Done { ways: Vec<Way>, overlaps: bool, depth: usize },
}

pub(super) struct Expander<'a> {
    named: &'a [Definition],
    progress: Vec<Progress>,
    work: usize,
    overlaps: bool,
}

impl<'a> Expander<'a> {
    pub fn new(named: &'a [Definition]) -> Self {
        Self { named, progress: vec![Progress::Waiting; named.len()], work: 0, overlaps: false }
    }

    /// Expands a `define_reservation`, and says whether it overlaps.
    pub fn named(&mut self, index: usize) -> Result<bool, Problem> {
        self.settle(index, 0)?;
        Ok(matches!(self.progress[index], Progress::Done { overlaps: true, .. }))
    }

    /// Expands a class's reservation, and says whether it overlaps.
    pub fn class(&mut self, expression: &Expression, choice: Choice) -> Result<(Reservation, bool), Problem> {
        self.settle_leaves(expression, 0)?;
        self.overlaps = false;
        let alternatives =
            self.ways(expression)?.into_iter().map(|way| Alternative { uses: way.uses.into() }).collect();
        Ok((Reservation { choice, alternatives }, self.overlaps))
    }

    /// Expands a named reservation after those that it uses, and returns the length of the longest such chain.
    fn settle(&mut self, index: usize, outer: usize) -> Result<usize, Problem> {
        let definition = &self.named[index];
        match self.progress[index] {
            Progress::Done { depth, .. } => return Ok(depth),
            Progress::Started => return Err(Problem::Cyclic(definition.name.clone())),
            Progress::Waiting => self.progress[index] = Progress::Started,
        }
        DEPTH.admit(outer)?;
        let depth = self.settle_leaves(&definition.expression, outer + 1)? + 1;
        DEPTH.admit(depth)?;
        self.overlaps = false;
        let ways = self.ways(&definition.expression)?;
        self.progress[index] = Progress::Done { ways, overlaps: self.overlaps, depth };
        Ok(depth)
    }

    fn settle_leaves(&mut self, expression: &Expression, outer: usize) -> Result<usize, Problem> {
        expression.leaves().into_iter().try_fold(0, |depth, leaf| match *leaf {
            Expression::Named(index) => Ok(depth.max(self.settle(index, outer)?)),
            _ => Ok(depth),
        })
    }

    fn ways(&mut self, expression: &Expression) -> Result<Vec<Way>, Problem> {
        match expression {
            Expression::Nothing => Ok(vec![Way { uses: Vec::new(), cycles: 1 }]),
            &Expression::Unit(unit) => Ok(vec![Way { uses: vec![Use { cycle: 0, unit }], cycles: 1 }]),
            &Expression::Named(index) => {
                let Progress::Done { ways, .. } = self.progress[index].clone() else {
                    return Err(Problem::Cyclic(self.named[index].name.clone()));
                };
                self.spend(size(&ways)).map(|()| ways)
            }
            Expression::Repeat(operand, times) => {
                CYCLES.admit(*times)?;
                let once = self.ways(operand)?;
                (1..*times).try_fold(once.clone(), |ways, _| self.combine(Operator::Then, ways, &once))
            }
            Expression::List(operator, operands) => {
                let first = self.ways(&operands[0])?;
                operands[1..].iter().try_fold(first, |left, operand| {
                    let right = self.ways(operand)?;
                    self.combine(*operator, left, &right)
                })
            }
        }
    }

    fn combine(&mut self, operator: Operator, mut left: Vec<Way>, right: &[Way]) -> Result<Vec<Way>, Problem> {
        if operator == Operator::Either {
            ALTERNATIVES.admit(left.len() + right.len())?;
            self.spend(size(right))?;
            left.extend_from_slice(right);
            return Ok(left);
        }
        ALTERNATIVES.admit(left.len() * right.len())?;
        let copies_left = right.len() - usize::from(operator == Operator::Then);
        self.spend(size(&left).saturating_mul(copies_left).saturating_add(size(right).saturating_mul(left.len())))?;
        let pairs = left.into_iter().flat_map(|first| std::iter::repeat_n(first, right.len()).zip(right));
        pairs.map(|(first, second)| self.join(operator, first, second)).collect()
    }

    fn join(&mut self, operator: Operator, mut way: Way, other: &Way) -> Result<Way, Problem> {
        let start = if operator == Operator::Then { way.cycles } else { 0 };
        way.cycles = way.cycles.max(start + other.cycles);
        CYCLES.admit(way.cycles)?;
        way.uses.extend(other.uses.iter().map(|slot| Use { cycle: slot.cycle + start as u16, unit: slot.unit }));
        if operator == Operator::Together {
            let before = way.uses.len();
            way.uses.sort();
            way.uses.dedup();
            self.overlaps |= way.uses.len() < before;
        }
        Ok(way)
    }

    fn spend(&mut self, work: usize) -> Result<(), Problem> {
        self.work = self.work.saturating_add(work);
        WORK.admit(self.work)
    }
}

/// In uses, of which an alternative's own memory is worth eight.
fn size(ways: &[Way]) -> usize {
    ways.iter().map(|way| way.uses.len() + 8).sum()
}
