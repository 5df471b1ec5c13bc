//! What a run of cycles has left of units, issue slots and read ports.

use pipewright_mdl::{Choice, RegUnit, UnitId, Use};
use rustc_hash::FxHashMap;

use crate::code::{Flow, Function, Inst, Role};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Unit(UnitId),
    Slot,
    Port(RegUnit),
}

/// How often each resource is taken in each cycle. Cycles may be negative.
#[derive(Clone)]
pub(super) struct Table<'a> {
    function: &'a Function<'a>,
    taken: FxHashMap<(i32, Resource), u8>,
}

impl<'a> Table<'a> {
    pub fn new(function: &'a Function<'a>) -> Self {
        Self { function, taken: FxHashMap::default() }
    }

    /// Whether `inst` can issue in `cycle` on the units of `alternative`.
    pub fn fits(&self, inst: &Inst, alternative: u16, cycle: i32) -> bool {
        let machine = self.function.machine;
        let needs = self.needs(inst, alternative, cycle);
        needs.iter().all(|need| {
            let capacity = match need.1 {
                Resource::Unit(_) => 1,
                Resource::Slot => machine.issue_width,
                Resource::Port(_) => machine.read_limit.unwrap_or(u8::MAX),
            };
            let own = needs.iter().filter(|other| *other == need).count();
            usize::from(self.taken.get(need).copied().unwrap_or(0)) + own <= usize::from(capacity)
        })
    }

    /// An alternative on which `inst` can issue in `cycle`: its own, if there is a choice and that is free.
    pub fn alternative(&self, inst: &Inst, cycle: i32) -> Option<u16> {
        let reservation = &self.function.machine[inst.class].reservation;
        let own = (reservation.choice == Choice::Open).then_some(inst.alternative);
        own.into_iter().chain(0..reservation.alternatives.len() as u16).find(|&way| self.fits(inst, way, cycle))
    }

    pub fn take(&mut self, inst: &Inst, cycle: i32) {
        for need in self.needs(inst, inst.alternative, cycle) {
            let count = self.taken.entry(need).or_default();
            *count = count.saturating_add(1);
        }
    }

    /// Leaves free only what is also free in `other`, which is another way that the same cycles can go.
    pub fn allow_for(&mut self, other: &Self) {
        for (&need, &count) in &other.taken {
            let own = self.taken.entry(need).or_default();
            *own = count.max(*own);
        }
    }

    fn needs(&self, inst: &Inst, alternative: u16, cycle: i32) -> Vec<(i32, Resource)> {
        let way = self.function.machine[inst.class].reservation.alternatives.get(usize::from(alternative));
        let units = way.into_iter().flat_map(|way| way.uses.iter());
        let read = inst
            .operands
            .iter()
            .filter(|operand| matches!(operand.role, Role::Read | Role::Modify) && inst.flow != Flow::Return);
        let ports = read.flat_map(|operand| {
            let timing = self.function.machine[inst.class].timing(operand.port);
            let units = self.function.register(operand.part).into_iter().flat_map(|register| register.units());
            units.flat_map(move |unit| (timing.read..=timing.last_read).map(move |later| (later, Resource::Port(unit))))
        });
        (units.map(|&Use { cycle: later, unit }| (later, Resource::Unit(unit))))
            .chain(ports)
            .map(|(later, resource)| (cycle + i32::from(later), resource))
            .chain([(cycle, Resource::Slot)])
            .collect()
    }
}
