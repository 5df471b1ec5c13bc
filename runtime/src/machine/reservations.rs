//! The reservation table: who holds each unit, issue slot and read port in each cycle.
//!
//! There is one [`Table`], with one set of rules:
//!
//! - a unit has one holder in a cycle;
//! - no more instructions issue in a cycle than the machine's width;
//! - a register is read no more often in a cycle than the machine's `read_limit` (see [`port_cycles`]);
//! - the description's constraints hold. They test an instruction against those that issued *before* it, so there are
//!   two questions: [`Table::fits_next`] for a caller that books in order of issue, and [`Table::fits`] for one that
//!   does not know the order.
//!
//! Only the storage differs from one scheduler to the next: see [`Cells`].

use std::ops::Range;

use pipewright_mdl::{Alternative, Class, ConstraintKind, Machine, Register, Timing, UnitId, Use};
use rustc_hash::FxHashMap;

use crate::code::{Flow, Function, Inst, Role};

/// The number by which a caller knows an instruction that it has booked.
pub(crate) type Holder = u32;

/// One resource in one cycle. It may be overbooked: an annealer passes through such states.
#[derive(Clone, Copy, Default)]
pub(crate) struct Cell {
    count: u16,
    /// The exclusive or of the holders. That names a sole holder, and the other of two, without a list.
    holders: Holder,
}

/// Where a table keeps its cells. A column is a unit, or the issue slots, or the read ports of one register.
pub(crate) trait Cells {
    fn get(&self, cycle: i32, column: usize) -> Cell;
    fn get_mut(&mut self, cycle: i32, column: usize) -> &mut Cell;
}

/// A row for each cycle from 0 on, for a run of cycles that is short and often consulted.
pub(crate) struct Straight {
    columns: usize,
    cells: Vec<Cell>,
}

/// A row for each cycle of a loop's kernel. Cycles that are a multiple of the interval apart share their row.
#[derive(Clone)]
pub(crate) struct Modulo {
    interval: i32,
    columns: usize,
    cells: Vec<Cell>,
}

/// Only the cells that are in use, for a run of any length. Cycles may be negative.
#[derive(Clone, Default)]
pub(crate) struct Sparse(FxHashMap<(i32, usize), Cell>);

impl Cells for Straight {
    #[inline]
    fn get(&self, cycle: i32, column: usize) -> Cell {
        self.cells.get(cycle as usize * self.columns + column).copied().unwrap_or_default()
    }

    #[inline]
    fn get_mut(&mut self, cycle: i32, column: usize) -> &mut Cell {
        let index = cycle as usize * self.columns + column;
        if index >= self.cells.len() {
            self.cells.resize(index + 1, Cell::default());
        }
        &mut self.cells[index]
    }
}

impl Modulo {
    #[inline]
    fn index(&self, cycle: i32, column: usize) -> usize {
        // The scheduler asks for a row plus an offset that it has wrapped already, which saves a slow division.
        let row = if cycle < self.interval { cycle } else { cycle - self.interval };
        let row = if (0..self.interval).contains(&row) { row } else { row.rem_euclid(self.interval) };
        row as usize * self.columns + column
    }
}

impl Cells for Modulo {
    #[inline]
    fn get(&self, cycle: i32, column: usize) -> Cell {
        self.cells[self.index(cycle, column)]
    }

    #[inline]
    fn get_mut(&mut self, cycle: i32, column: usize) -> &mut Cell {
        let index = self.index(cycle, column);
        &mut self.cells[index]
    }
}

impl Cells for Sparse {
    fn get(&self, cycle: i32, column: usize) -> Cell {
        self.0.get(&(cycle, column)).copied().unwrap_or_default()
    }

    fn get_mut(&mut self, cycle: i32, column: usize) -> &mut Cell {
        self.0.entry((cycle, column)).or_default()
    }
}

/// What is booked of a machine's resources. In each method, `cycle` is the one in which an instruction issues.
#[derive(Clone)]
pub(crate) struct Table<'m, C> {
    machine: &'m Machine,
    cells: C,
}

impl<'m> Table<'m, Straight> {
    pub fn straight(machine: &'m Machine) -> Self {
        Self { machine, cells: Straight { columns: machine.units.len() + 1, cells: Vec::new() } }
    }
}

impl<'m> Table<'m, Modulo> {
    pub fn modulo(machine: &'m Machine, interval: i32) -> Self {
        let columns = machine.units.len() + 1;
        Self { machine, cells: Modulo { interval, columns, cells: vec![Cell::default(); columns * interval as usize] } }
    }
}

impl<C: Cells> Table<'_, C> {
    #[inline]
    fn cell(&self, cycle: i32, unit: Use) -> Cell {
        self.cells.get(cycle + i32::from(unit.cycle), unit.unit.index())
    }

    #[inline]
    fn is_taken(&self, cycle: i32, unit: Use) -> bool {
        self.cell(cycle, unit).count > 0
    }

    /// Who holds `unit`, if exactly one does.
    #[inline]
    pub fn holder(&self, cycle: i32, unit: Use) -> Option<Holder> {
        Some(self.cell(cycle, unit)).filter(|cell| cell.count == 1).map(|cell| cell.holders)
    }

    /// Who shares one of `uses` with `holder`, which has booked them, and with nobody else.
    #[inline]
    pub fn rival(&self, holder: Holder, cycle: i32, uses: &[Use]) -> Option<Holder> {
        uses.iter().map(|&unit| self.cell(cycle, unit)).find(|cell| cell.count == 2).map(|cell| cell.holders ^ holder)
    }

    /// How many more instructions can issue in `cycle`. It is negative if too many do.
    #[inline]
    pub fn free_slots(&self, cycle: i32) -> i32 {
        i32::from(self.machine.issue_width.max(1)) - i32::from(self.cells.get(cycle, self.machine.units.len()).count)
    }

    /// How many rules an instruction would break by taking `uses`, whichever issues first of it and the holders.
    #[inline]
    pub fn clashes(&self, cycle: i32, uses: &[Use]) -> i32 {
        let units = uses.iter().filter(|&&unit| self.is_taken(cycle, unit)).count() as i32;
        let is_excluded = !self.machine.constraints.is_empty() && self.completes_absence(cycle, uses);
        units + i32::from(self.free_slots(cycle) <= 0) + i32::from(is_excluded)
    }

    /// Whether `uses`, together with what others hold, would make up the unit and a pattern of an `absence`.
    fn completes_absence(&self, cycle: i32, uses: &[Use]) -> bool {
        let absences = self.machine.constraints.iter().filter(|rule| rule.kind == ConstraintKind::Absence);
        let mut groups =
            absences.flat_map(|rule| rule.patterns.iter().map(|pattern| pattern.iter().chain([&rule.unit])));
        groups.any(|group| {
            uses.iter().filter(|brought| group.clone().any(|&unit| unit == brought.unit)).any(|&brought| {
                let members = group.clone().map(|&unit: &UnitId| Use { unit, ..brought });
                let mut others = members.filter(|member| !uses.contains(member)).peekable();
                others.peek().is_some() && others.all(|member| self.is_taken(cycle, member))
            })
        })
    }

    /// Whether an instruction can take `alternative`, whichever issues first of it and the holders. It cannot count on
    /// them to meet a `presence`, then.
    #[inline]
    pub fn fits(&self, cycle: i32, alternative: &Alternative) -> bool {
        let constraints = &self.machine.constraints;
        self.clashes(cycle, &alternative.uses) == 0
            && (constraints.is_empty() || alternative.fits(constraints, |_| false))
    }

    /// Whether an instruction that issues after all of the holders can take `alternative`.
    pub fn fits_next(&self, cycle: i32, alternative: &Alternative) -> bool {
        self.free_slots(cycle) > 0 && alternative.fits(&self.machine.constraints, |unit| self.is_taken(cycle, unit))
    }

    /// Gives `uses` and an issue slot to `holder`, or with a `sign` of -1 takes them back. Returns the change in the
    /// number of overbookings.
    #[inline]
    pub fn book(&mut self, holder: Holder, cycle: i32, uses: &[Use], sign: i16) -> i32 {
        let (slots, width) = (self.machine.units.len(), self.machine.issue_width.max(1).into());
        let mut overbookings = self.count(holder, cycle, slots, sign, width);
        for unit in uses {
            overbookings += self.count(holder, cycle + i32::from(unit.cycle), unit.unit.index(), sign, 1);
        }
        overbookings * i32::from(sign)
    }

    /// Adds `sign` to a cell. Returns 1 if the booking that came or went is beyond `capacity`.
    #[inline]
    fn count(&mut self, holder: Holder, cycle: i32, column: usize, sign: i16, capacity: u16) -> i32 {
        let cell = self.cells.get_mut(cycle, column);
        let before = cell.count;
        debug_assert!(sign > 0 || before > 0, "only what was booked is taken back");
        (cell.count, cell.holders) = (before.saturating_add_signed(sign), cell.holders ^ holder);
        i32::from(before.min(cell.count) >= capacity)
    }
}

/// A read of a register, under any numbering of registers, so many cycles after issue.
pub(crate) type PortRead = (u16, usize);

/// Read ports, and whole instructions that have their registers. Only a sparse table has a column for each register.
impl<'m> Table<'m, Sparse> {
    pub fn sparse(machine: &'m Machine) -> Self {
        Self { machine, cells: Sparse::default() }
    }

    fn port(&self, cycle: i32, (later, register): PortRead) -> (i32, usize) {
        (cycle + i32::from(later), self.machine.units.len() + 1 + register)
    }

    /// Whether there are ports for `reads`. An instruction that has a register to itself may read it as it likes.
    pub fn reads_fit(&self, cycle: i32, reads: impl Iterator<Item = PortRead> + Clone) -> bool {
        let Some(limit) = self.machine.read_limit else { return true };
        reads.clone().all(|read| {
            let (cycle, column) = self.port(cycle, read);
            let others = usize::from(self.cells.get(cycle, column).count);
            others == 0 || others + reads.clone().filter(|&same| same == read).count() <= usize::from(limit)
        })
    }

    pub fn book_reads(&mut self, cycle: i32, reads: impl Iterator<Item = PortRead>) {
        for read in reads.filter(|_| self.machine.read_limit.is_some()) {
            let (cycle, column) = self.port(cycle, read);
            self.count(0, cycle, column, 1, 0);
        }
    }

    /// Books all that `inst` takes on the alternative that it has.
    pub fn book_inst(&mut self, function: &Function<'_>, inst: &Inst, cycle: i32) {
        let units = self.machine[inst.class].reservation.alternatives.get(usize::from(inst.alternative));
        self.book(0, cycle, units.map_or(&[], |units| &units.uses), 1);
        self.book_reads(cycle, register_reads(function, inst));
    }

    /// Leaves free only what is also free in `other`, which is another way that the same cycles can go.
    pub fn allow_for(&mut self, other: &Self) {
        for (&(cycle, column), theirs) in &other.cells.0 {
            let cell = self.cells.get_mut(cycle, column);
            cell.count = cell.count.max(theirs.count);
        }
    }
}

/// The cycles after issue in which an operand takes a read port of its register. A guard is tested by a path of its
/// own, a merge only leaves the old value in place, and what a call or a return hands over is read by other code.
#[inline]
pub(crate) fn port_cycles(flow: &Flow, role: Role, timing: Timing) -> Range<u16> {
    let takes_port = matches!(role, Role::Read | Role::Modify) && !matches!(flow, Flow::Call(_) | Flow::Return);
    if takes_port { timing.read..timing.last_read + 1 } else { 0..0 }
}

/// The reads of `inst`, by register unit.
pub(crate) fn register_reads<'a>(function: &'a Function<'a>, inst: &'a Inst) -> impl Iterator<Item = PortRead> + Clone {
    inst.operands.iter().flat_map(|operand| {
        let cycles = port_cycles(&inst.flow, operand.role, function.machine[inst.class].timing(operand.port));
        let units = function.register(operand.part).into_iter().flat_map(Register::units);
        units.flat_map(move |unit| cycles.clone().map(move |cycle| (cycle, unit.index())))
    })
}

/// The last cycle after issue in which an instruction of `class` may hold a unit, if it holds any.
pub(crate) fn last_held(class: &Class) -> Option<u16> {
    class.reservation.alternatives.iter().filter_map(|alternative| alternative.uses.last()).map(|unit| unit.cycle).max()
}
