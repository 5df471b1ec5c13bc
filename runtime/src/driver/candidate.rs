//! The phases that take a function from an order to its final form.

use index_vec::IndexVec;

use super::Strategy;
use crate::anneal::{self, Effort};
use crate::code::{BlockId, Function};
use crate::cost::{self, Cost};
use crate::pressure::{self, Algorithm, Ceiling};
use crate::{Error, Frame, Lowering, allocate, list, loops};

/// A complete result that has not been checked.
#[derive(Clone)]
pub(super) struct Candidate<'m> {
    pub(super) function: Function<'m>,
    pub(super) frame: Frame,
    pub(super) strategy: Strategy,
    /// The expected time of one call, once it is [priced](Self::priced).
    pub(super) cost: Cost,
    /// Each block's part of that.
    pub(super) by_block: IndexVec<BlockId, Cost>,
}

impl<'m> Candidate<'m> {
    /// `function` as `algorithm` orders it, allocated and scheduled.
    pub(super) fn by_algorithm(
        mut function: Function<'m>,
        algorithm: Algorithm,
        lowering: &dyn Lowering,
    ) -> Result<Self, Error> {
        pressure::reorder(&mut function, algorithm);
        let strategy = Strategy { algorithm: Some(algorithm), is_searched: false };
        Self::allocated(function, strategy, lowering)?.scheduled()
    }

    /// Like [`Self::by_algorithm`], for when there is no other candidate. If the order cannot be allocated, as where
    /// nothing may be spilled, more and more blocks keep the order of the source. The last resort is `as_written`, whose
    /// hints are the source's own registers.
    pub(super) fn by_algorithm_or_as_written(
        function: &Function<'m>,
        as_written: impl FnOnce() -> Result<Function<'m>, Error>,
        algorithm: Algorithm,
        lowering: &dyn Lowering,
    ) -> Result<Self, Error> {
        for ceiling in [Ceiling::Unlimited, Ceiling::Registers, Ceiling::Source] {
            let mut ordered = function.clone();
            pressure::reorder_within(&mut ordered, algorithm, ceiling);
            match Self::allocated(ordered, Strategy { algorithm: Some(algorithm), is_searched: false }, lowering) {
                Ok(candidate) => return candidate.scheduled(),
                Err(error) => log::debug!("the {algorithm} order under the ceiling {ceiling:?} fails: {error}"),
            }
        }
        Self::allocated(as_written()?, Strategy { algorithm: None, is_searched: false }, lowering)?.scheduled()
    }

    /// `function` in the order that it has, with its registers and its frame.
    pub(super) fn allocated(
        mut function: Function<'m>,
        strategy: Strategy,
        lowering: &dyn Lowering,
    ) -> Result<Self, Error> {
        let frame = allocate::allocate(&mut function, lowering)?;
        if !lowering.frame(&mut function, &frame) {
            return Err(Error::NotProvided("a stack frame"));
        }
        function.bind_added_operands();
        Ok(Self { function, frame, strategy, cost: 0, by_block: IndexVec::new() })
    }

    /// Runs the ordinary list scheduler.
    pub(super) fn scheduled(mut self) -> Result<Self, Error> {
        list::schedule_function(&mut self.function)?;
        loops::overlap(&mut self.function);
        Ok(self)
    }

    /// Gives the instructions their cycles without moving any, or where an order is no schedule, as few as it can.
    pub(super) fn timed(mut self) -> Result<Self, Error> {
        list::time_function(&mut self.function)?;
        loops::overlap(&mut self.function);
        Ok(self)
    }

    /// Improves the schedule by local search, within the registers that it has.
    pub(super) fn annealed(mut self, effort: Effort) -> Result<Self, Error> {
        anneal::improve_schedule(&mut self.function, effort)?;
        self.strategy.is_searched = true;
        Ok(self)
    }

    pub(super) fn priced(self, lowering: &dyn Lowering) -> Self {
        let by_block = cost::by_block(&self.function, lowering);
        Self { cost: cost::sum(&by_block), by_block, ..self }
    }
}
