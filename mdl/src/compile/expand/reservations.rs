//! Multiplies a reservation out into its alternatives.

use super::Env;
use crate::compile::diagnostic::{Outcome, Problem};
use crate::compile::limits::{MAX_ALTERNATIVES, MAX_CYCLES};
use crate::compile::resolve::Resource;
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{Placement, Reservation, ReservationKind, Spanned};
use crate::{Choice, UnitId, Use};

/// A reservation in the making.
#[derive(Clone)]
pub struct Ways {
    /// In order of preference.
    pub all: Vec<Way>,
    /// Who picks among them, and the operator that said so.
    pub choice: Option<Spanned<Choice>>,
    /// Every option of every choice that was met.
    pub options: Vec<Span>,
    /// A unit for which an alternative was dropped, since it took it twice.
    pub clash: Option<UnitId>,
}

/// One alternative.
#[derive(Clone, Default)]
pub struct Way {
    /// Sorted.
    pub uses: Vec<Use>,
    /// The options that lead to it.
    pub options: Vec<Span>,
    /// The cycles that it lasts, with or without a unit.
    length: u16,
}

/// How a second reservation joins a first.
#[derive(Clone, Copy)]
enum Joint {
    After,
    /// So many cycles after the start of the first, with or without the right to take the same units.
    At(u16, Sharing),
}

#[derive(Clone, Copy, PartialEq)]
enum Sharing {
    Allowed,
    Forbidden,
}

impl Ways {
    fn of(way: Way) -> Self {
        Self { all: vec![way], choice: None, options: Vec::new(), clash: None }
    }

    /// No unit and no time.
    fn empty() -> Self {
        Self::of(Way::default())
    }
}

impl Env<'_, '_> {
    pub fn ways(&self, reservation: &Reservation) -> Outcome<Ways> {
        let span = reservation.span;
        self.scope.budget.nested(span, || match &reservation.value {
            ReservationKind::Nothing => Ok(Ways::of(Way { length: 1, ..Way::default() })),
            ReservationKind::Named(reference) => match self.scope.resources.get(&reference.name.value) {
                Some(Resource::Let(own)) => {
                    let (side, arguments) = (self.side_of(reference)?, self.bind(&own.parameters, reference)?);
                    Env { side, arguments: &arguments, ..*self }.ways(&own.value)
                }
                _ => {
                    let uses = vec![Use { cycle: 0, unit: self.scope.unit(reference, self.side)? }];
                    Ok(Ways::of(Way { uses, options: Vec::new(), length: 1 }))
                }
            },
            ReservationKind::Sequence(parts) => parts
                .iter()
                .try_fold(Ways::empty(), |ways, part| self.join(ways, &self.ways(part)?, Joint::After, span)),
            ReservationKind::Together(parts) => parts.iter().try_fold(Ways::empty(), |ways, (shares, part)| {
                let sharing = if *shares { Sharing::Allowed } else { Sharing::Forbidden };
                self.join(ways, &self.ways(part)?, Joint::At(0, sharing), span)
            }),
            ReservationKind::Choice(options) => self.choose(options, span),
            ReservationKind::Placed(inner, placements) => {
                placements.iter().try_fold(self.ways(inner)?, |ways, placement| self.place(&ways, placement, span))
            }
            ReservationKind::If(arms) => self.arm(arms)?.map_or_else(|| Ok(Ways::empty()), |value| self.ways(value)),
        })
    }

    /// `ways + more`
    pub fn add(&self, ways: Ways, more: &Reservation) -> Outcome<Ways> {
        self.join(ways, &self.ways(more)?, Joint::At(0, Sharing::Forbidden), more.span)
    }

    fn place(&self, ways: &Ways, placement: &Placement, span: Span) -> Outcome<Ways> {
        match placement {
            Placement::Repeat(count) => (0..self.within(count, 0..=MAX_CYCLES, "a repeat count")?)
                .try_fold(Ways::empty(), |all, _| self.join(all, ways, Joint::After, span)),
            Placement::Delay(window) => {
                let (first, last) = self.window(window, 0..=MAX_CYCLES, "a cycle")?;
                let at = |all, cycle| self.join(all, ways, Joint::At(cycle as u16, Sharing::Forbidden), span);
                (first..=last).try_fold(Ways::empty(), at)
            }
        }
    }

    fn choose(&self, options: &[(Option<Spanned<Choice>>, Reservation)], span: Span) -> Outcome<Ways> {
        let mut ways = Ways { all: Vec::new(), ..Ways::empty() };
        for (operator, option) in options {
            let mut next = self.ways(option)?;
            self.agree(&mut ways.choice, operator)?;
            self.absorb(&mut ways, &next, span)?;
            ways.options.push(option.span);
            next.all.iter_mut().for_each(|way| way.options.push(option.span));
            ways.all.append(&mut next.all);
            self.limit(ways.all.len(), span)?;
        }
        Ok(ways)
    }

    /// Every way of `first` with every way of `second`, the first varying slowest.
    fn join(&self, mut first: Ways, second: &Ways, joint: Joint, span: Span) -> Outcome<Ways> {
        self.absorb(&mut first, second, span)?;
        let mut all = Vec::new();
        for mut head in std::mem::take(&mut first.all) {
            for (index, tail) in second.all.iter().enumerate() {
                let is_last = index + 1 == second.all.len();
                let copied = if is_last { 0 } else { head.uses.len() + head.options.len() };
                let mut way = if is_last { std::mem::take(&mut head) } else { head.clone() };
                let (delay, sharing) = match joint {
                    Joint::After => (way.length, Sharing::Forbidden),
                    Joint::At(delay, sharing) => (delay, sharing),
                };
                let moved = if delay < way.length { way.uses.len() } else { 0 };
                self.scope.budget.spend(span, 2 + tail.uses.len() + (tail.options.len() + copied + moved) / 4)?;
                if tail.length > 0 && i64::from(delay + tail.length) > MAX_CYCLES {
                    return Err(self.scope.reporter.error(span, format!("this lasts more than {MAX_CYCLES} cycles")));
                }
                match way.extend(tail, delay) {
                    Some(unit) if sharing == Sharing::Forbidden => first.clash = Some(unit),
                    _ => all.push(way),
                }
            }
            self.limit(all.len(), span)?;
        }
        Ok(Ways { all, ..first })
    }

    /// Adds to `ways` all that `other` knows but its alternatives.
    fn absorb(&self, ways: &mut Ways, other: &Ways, span: Span) -> Outcome<()> {
        self.scope.budget.spend(span, 1 + other.options.len())?;
        ways.options.extend_from_slice(&other.options);
        ways.clash = ways.clash.or(other.clash);
        self.agree(&mut ways.choice, &other.choice)
    }

    fn agree(&self, choice: &mut Option<Spanned<Choice>>, other: &Option<Spanned<Choice>>) -> Outcome<()> {
        let Some(other) = other else { return Ok(()) };
        let first = choice.get_or_insert_with(|| other.clone());
        if first.value == other.value {
            return Ok(());
        }
        let who =
            |choice| if choice == Choice::Open { "the scheduler chooses here" } else { "the hardware chooses here" };
        let name = &self.scope.insns[self.draft.insn].name.value;
        let problem = Problem::error(other.span, format!("`{name}` mixes `|` and `else`")).label(who(other.value));
        Err(self.scope.reporter.report(problem.related(first.span, who(first.value))))
    }

    fn limit(&self, alternatives: usize, span: Span) -> Outcome<()> {
        match alternatives > MAX_ALTERNATIVES {
            true => Err(self.scope.reporter.error(span, format!("this has more than {MAX_ALTERNATIVES} alternatives"))),
            false => Ok(()),
        }
    }
}

impl Way {
    /// Adds `tail`, starting in the cycle `delay`. Returns a unit that both take in one cycle, if there is one.
    fn extend(&mut self, tail: &Self, delay: u16) -> Option<UnitId> {
        let (mut twice, overlaps) = (None, delay < self.length);
        for slot in &tail.uses {
            self.uses.push(Use { cycle: slot.cycle + delay, unit: slot.unit });
        }
        if overlaps {
            self.uses.sort();
            self.uses.dedup_by(|next, previous| {
                twice = twice.or((next == previous).then_some(next.unit));
                next == previous
            });
        }
        self.options.extend_from_slice(&tail.options);
        if tail.length > 0 {
            self.length = self.length.max(delay + tail.length);
        }
        twice
    }
}
