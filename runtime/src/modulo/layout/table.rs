//! The modulo reservation table.

use pipewright_mdl::{ClassId, UnitId, Use};

use super::HopId;
use crate::modulo::body::OpId;
use crate::modulo::period::{Period, Way};

/// Who holds a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::modulo) enum Owner {
    Op(OpId),
    Hop(HopId),
}

/// The owner of each unit in each row of the kernel.
#[derive(Clone)]
pub(in crate::modulo) struct Table {
    units: usize,
    owners: Vec<Option<Owner>>,
    /// How many instructions issue in each row.
    issued: Vec<u8>,
}

impl Table {
    pub fn new(period: &Period<'_>) -> Self {
        let (units, rows) = (period.body.machine.units.len(), period.interval as usize);
        Self { units, owners: vec![None; units * rows], issued: vec![0; rows] }
    }

    pub fn copy_from(&mut self, other: &Self) {
        self.owners.copy_from_slice(&other.owners);
        self.issued.copy_from_slice(&other.issued);
    }

    /// Who holds a cell of a way that starts in `row`.
    #[inline]
    pub fn owner(&self, row: usize, cell: (usize, UnitId)) -> Option<Owner> {
        self.owners[self.position(row, cell)]
    }

    #[inline]
    pub fn issued(&self, row: usize) -> usize {
        self.issued[row].into()
    }

    /// Whether an instruction of `class` can issue in `row` in this way.
    #[inline]
    pub fn admits(&self, period: &Period<'_>, row: usize, class: ClassId, way: &Way) -> bool {
        let machine = period.body.machine;
        let taken = |slot: Use| self.owner(row, (period.row(slot.cycle.into()), slot.unit)).is_some();
        self.issued(row) < period.width
            && way.cells.iter().all(|&cell| self.owner(row, cell).is_none())
            && (machine.constraints.is_empty()
                || machine[class].reservation.alternatives[usize::from(way.alternative)]
                    .fits(&machine.constraints, taken))
    }

    /// Gives the units of `way` and an issue slot to `owner`, or with `None` takes them back.
    #[inline]
    pub fn set(&mut self, row: usize, way: &Way, owner: Option<Owner>) {
        for &cell in &way.cells {
            let position = self.position(row, cell);
            self.owners[position] = owner;
        }
        self.issued[row] = if owner.is_some() { self.issued[row] + 1 } else { self.issued[row] - 1 };
    }

    #[inline]
    fn position(&self, row: usize, (offset, unit): (usize, UnitId)) -> usize {
        let row = row + offset;
        (if row < self.issued.len() { row } else { row - self.issued.len() }) * self.units + unit.index()
    }
}
