//! A partial schedule's use of the modulo reservation table, and the description's constraints between units.
//!
//! A constraint tests an instruction against what those that issued *before* it hold. Operations are not placed in that
//! order, so it is worked out from their times: of two that hold units in the same cycle, the one that is further into
//! its reservation issued first; within one cycle of issue, older iterations go first, and then the body's order.
//!
//! A kernel has to be right while the pipeline fills and drains too, when some of the iterations are missing. That can
//! only help an `absence`. A `presence`, though, has to be met within the instruction's own iteration.

use std::cell::Cell;
use std::cmp::Reverse;

use pipewright_mdl::{Constraint, ConstraintKind, UnitId, Use};

use super::{AddedCopy, Conflict, CopyId, Evicted, PartialSchedule, Placement};
use crate::machine::reservations::{Holder, Modulo, Table};
use crate::modulo::body::OpId;
use crate::modulo::context::Alternative;

/// The modulo reservation table. Its holders are [`Owner`]s.
pub(super) type Mrt<'a> = Table<'a, Modulo>;

/// Who holds a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::modulo) enum Owner {
    Op(OpId),
    Copy(CopyId),
}

/// A constraint that an instruction breaks.
pub(in crate::modulo) struct Breach {
    unit: UnitId,
    /// The instruction, and for an `absence` one whose units it objects to. Either's going may end the breach.
    parties: [Option<Owner>; 2],
}

impl Breach {
    /// The party other than `op` whose going would cost the least.
    pub fn cheapest_party(&self, op: OpId, cost: impl Fn(Owner) -> i32) -> Option<Owner> {
        self.parties.into_iter().flatten().filter(|&party| party != Owner::Op(op)).min_by_key(|&party| cost(party))
    }
}

impl<'a> PartialSchedule<'a> {
    /// Who holds `unit` of an alternative that starts in `row`.
    #[inline]
    pub fn owner(&self, row: i32, unit: Use) -> Option<Owner> {
        let holder = self.mrt.holder(row, unit)? as usize;
        Some(if holder & 1 == 0 { Owner::Op(OpId::new(holder >> 1)) } else { Owner::Copy(CopyId::new(holder >> 1)) })
    }

    /// Takes the units of `op`, or with a `sign` of -1 gives them back.
    #[inline]
    pub(super) fn book_op(&mut self, op: OpId, placement: Placement, sign: i16) {
        let uses = &self.alternative(op, placement).cells;
        self.mrt.book(Holder::from(op.raw()) << 1, self.context.row(placement.time), uses, sign);
    }

    /// Likewise for a copy.
    pub(super) fn book_copy(&mut self, id: CopyId, copy: AddedCopy, sign: i16) {
        for alternative in self.alternatives_of(copy) {
            self.mrt.book(Holder::from(id.raw()) << 1 | 1, self.context.row(copy.time), &alternative.cells, sign);
        }
    }

    /// The alternative that each instruction of `copy` takes.
    pub fn alternatives_of(&self, copy: AddedCopy) -> impl Iterator<Item = &'a Alternative<'a>> + use<'a> {
        let template = self.template(&copy);
        let all = self.context.alternatives(template.class);
        copy.alternatives.into_iter().take(template.insts.len()).map(move |position| &all[usize::from(position)])
    }

    /// Evicts whatever it takes for every constraint to hold, other than `op`, which has just been placed. Returns
    /// how many copies had to go.
    pub(super) fn enforce_constraints(
        &mut self,
        op: OpId,
        weight: &impl Fn(OpId) -> i32,
        evicted: &mut Evicted,
    ) -> Result<usize, Conflict> {
        let mut dropped = 0;
        while !self.context.body.machine.constraints.is_empty() {
            // An eviction can take away what a `presence` counted on, so all are looked at again each time.
            let owners = self.placements.indices().map(Owner::Op);
            let mut owners = owners.chain(self.copies.indices().map(Owner::Copy));
            let Some(breach) = owners.find_map(|owner| self.breach_by(owner)) else { break };
            let conflict = Conflict::Resource(Some(breach.unit));
            let cost = |party| if let Owner::Op(other) = party { weight(other) } else { 0 };
            match breach.cheapest_party(op, cost).ok_or(conflict)? {
                Owner::Op(other) => self.evict(other, conflict, evicted),
                Owner::Copy(copy) => {
                    self.drop_copy(copy);
                    dropped += 1;
                }
            }
        }
        Ok(dropped)
    }

    /// A constraint that would be broken with `op`, which is not placed, at `placement`.
    pub fn breach_at(&mut self, op: OpId, placement: Placement) -> Option<Breach> {
        self.placements[op] = Some(placement);
        self.book_op(op, placement, 1);
        // Only `op` can be newly at fault, or whoever holds a constrained unit in a cycle in which `op` holds any.
        let (row, rules) = (self.context.row(placement.time), &self.context.body.machine.constraints);
        let cells = self.alternative(op, placement).cells.iter();
        let constrained = cells.flat_map(|&cell| rules.iter().map(move |rule| Use { unit: rule.unit, ..cell }));
        let breach = constrained.filter_map(|unit| self.owner(row, unit)).find_map(|owner| self.breach_by(owner));
        self.book_op(op, placement, -1);
        self.placements[op] = None;
        breach
    }

    /// A constraint that `owner` breaks where it stands.
    fn breach_by(&self, owner: Owner) -> Option<Breach> {
        let (time, mut alternatives) = self.booking(owner)?;
        self.context.count_steps(self.context.body.machine.constraints.len());
        alternatives.find_map(|alternative| {
            self.context.body.machine.constraints.iter().find_map(|rule| {
                // The last holder that the rule asks about completes the pattern that matches, if one does.
                let witness = Cell::new(None);
                let is_held = |unit| {
                    self.earlier_holder(owner, time, unit, rule)
                        .filter(|_| !alternative.units.uses.contains(&unit))
                        .inspect(|&other| witness.set(Some(other)))
                        .is_some()
                };
                let is_met = alternative.units.fits(std::slice::from_ref(rule), is_held);
                let witness = witness.get().filter(|_| rule.kind == ConstraintKind::Absence);
                (!is_met).then_some(Breach { unit: rule.unit, parties: [Some(owner), witness] })
            })
        })
    }

    /// Who holds `unit` when `owner` issues at `time`, if `rule` has to count it as having issued first.
    fn earlier_holder(&self, owner: Owner, time: i32, unit: Use, rule: &Constraint) -> Option<Owner> {
        let other = self.owner(time, unit)?;
        let (other_time, alternatives) = self.booking(other)?;
        // Find the use that falls in this row. Its distance in time says by how many iterations `other` is ahead.
        let ahead = |theirs: &Use| other_time + i32::from(theirs.cycle) - time - i32::from(unit.cycle);
        let mut uses = alternatives.flat_map(|alternative| alternative.units.uses.iter());
        let theirs = uses.find(|theirs| theirs.unit == unit.unit && ahead(theirs) % self.context.interval == 0)?;
        let order =
            (theirs.cycle, ahead(theirs), Reverse(self.rank(other))).cmp(&(unit.cycle, 0, Reverse(self.rank(owner))));
        let counts = match rule.kind {
            // Copies of one result have no fixed order among themselves, so each has to expect the others first.
            ConstraintKind::Absence => order.is_ge(),
            // A copy may be dropped at any time.
            ConstraintKind::Presence => order.is_gt() && ahead(theirs) == 0 && matches!(other, Owner::Op(_)),
        };
        counts.then_some(other)
    }

    /// The time of `owner`, and the alternative of each of its instructions.
    fn booking(&self, owner: Owner) -> Option<(i32, impl Iterator<Item = &'a Alternative<'a>> + use<'a>)> {
        let (time, single, several) = match owner {
            Owner::Op(op) => self.placements[op].map(|at| (at.time, Some(self.alternative(op, at)), None))?,
            Owner::Copy(id) => self.copies[id].map(|copy| (copy.time, None, Some(self.alternatives_of(copy))))?,
        };
        Some((time, single.into_iter().chain(several.into_iter().flatten())))
    }

    /// The place of `owner` among the instructions of one iteration and one cycle. A copy follows what it copies.
    fn rank(&self, owner: Owner) -> Option<(OpId, bool)> {
        match owner {
            Owner::Op(op) => Some((op, false)),
            Owner::Copy(id) => Some((self.context.body.chains[self.copies[id]?.chain].write.op, true)),
        }
    }
}
