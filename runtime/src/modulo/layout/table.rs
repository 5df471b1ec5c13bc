//! The modulo reservation table.

use pipewright_mdl::{ClassId, Use};

use super::{HopId, Layout};
use crate::machine::reservations::Holder;
use crate::modulo::body::OpId;
use crate::modulo::period::Way;

/// Who holds a unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::modulo) enum Owner {
    Op(OpId),
    Hop(HopId),
}

impl Owner {
    #[inline]
    fn number(self) -> Holder {
        match self {
            Self::Op(op) => Holder::from(op.raw()) << 1,
            Self::Hop(hop) => Holder::from(hop.raw()) << 1 | 1,
        }
    }
}

impl Layout<'_> {
    /// Who holds a cell of a way that starts in `row`.
    #[inline]
    pub fn owner(&self, row: usize, cell: Use) -> Option<Owner> {
        let number = self.table.holder(row as i32, cell)?;
        let index = number as usize >> 1;
        Some(if number & 1 == 0 { Owner::Op(OpId::new(index)) } else { Owner::Hop(HopId::new(index)) })
    }

    /// Whether an instruction of `class` can issue in `row` in this way.
    #[inline]
    pub(super) fn admits(&self, row: usize, class: ClassId, way: &Way) -> bool {
        let alternative = &self.period.body.machine[class].reservation.alternatives[usize::from(way.alternative)];
        self.table.fits_next(row as i32, alternative)
    }

    #[inline]
    pub(super) fn book(&mut self, owner: Owner, time: i32, way: &Way, sign: i16) {
        self.table.book(owner.number(), self.period.row(time) as i32, &way.cells, sign);
    }
}
