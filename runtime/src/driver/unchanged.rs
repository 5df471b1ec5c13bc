//! The input as a candidate of its own.

use super::{Schedule, Strategy, report};
use crate::code::{Function, validate};
use crate::{Error, Frame, Lowering, cost, list};

impl<'m> Schedule<'m> {
    /// `function`, which has its registers, with every instruction where it is. A dialect holds its results against
    /// this, and reports it where they gain nothing.
    ///
    /// # Errors
    ///
    /// If the function is malformed.
    #[doc(hidden)]
    pub fn unchanged(function: &Function<'m>, lowering: &dyn Lowering) -> Result<Self, Error> {
        validate(function)?;
        let mut timed = function.clone();
        list::time_function(&mut timed)?;
        Ok(Self {
            frame: Frame::default(),
            strategy: Strategy { algorithm: None, is_searched: false },
            blocks: report::unchanged_blocks(function),
            loops: Vec::new(),
            refused: Vec::new(),
            cost: cost::of(&timed, lowering),
            function: timed,
        })
    }
}
