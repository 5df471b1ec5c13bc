//! Reads the pipeline part of a GCC port: its units, reservations, constraints, latencies and bypasses.
//!
//! ```
//! use pipewright_mdl::gcc::Port;
//!
//! let text = r#"
//!     (define_automaton "toy")
//!     (define_cpu_unit "alu, divider" "toy")
//!     (define_insn_reservation "divide" 9 (eq_attr "type" "div") "alu, divider*8")"#;
//! let port = Port::parse("toy.md".as_ref(), text.as_bytes())?;
//! assert!(port.translate().text.contains("use alu, divider*8;"));
//! assert_eq!(port.automata()?[0].states, 9);
//! # Ok::<(), pipewright_mdl::gcc::Error>(())
//! ```

mod cores;
mod error;
mod expand;
mod expression;
mod forms;
mod glob;
mod names;
mod port;
mod resolve;
mod scanner;
#[cfg(test)]
mod tests;
mod translate;

use std::path::{Path, PathBuf};

pub use self::error::Error;
use self::error::Problem;
pub use self::port::Port;
pub use self::translate::{Omission, Translation};
use crate::UnitId;
use crate::automata::{Budget, Demands, Given};

/// For all the automata of a port: several times what the largest of GCC's own needs.
const AUTOMATA_BUDGET: Budget = Budget(500_000_000);

/// The size of one `define_automaton`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AutomatonSize {
    /// Its name.
    pub name: String,
    /// Its states, once minimised.
    pub states: usize,
}

impl Port {
    /// Reads a port from its top file, such as `arm/arm.md`, and the files that this includes.
    pub fn read(top: &Path) -> Result<Self, Error> {
        let text = forms::read_file(top).map_err(|cause| Error::in_file(top, Problem::Unreadable(cause)))?;
        Self::parse(top, &text)
    }

    /// Like [`Port::read`], with the top file's content given. `top` names it in messages, and locates includes.
    pub fn parse(top: &Path, text: &[u8]) -> Result<Self, Error> {
        resolve::resolve(forms::collect(top, text)?)
    }

    /// The top file, and those that it includes.
    pub fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// The port as `.mdl` text, with a `cpu` for each group of files that share units.
    pub fn translate(&self) -> Translation {
        translate::translate(self)
    }

    /// Builds the automata as GCC splits them and by its rules, in the order of their declaration.
    pub fn automata(&self) -> Result<Vec<AutomatonSize>, Error> {
        let reservations: Vec<_> = self.classes.iter().map(|class| &class.reservation).collect();
        let constraints = self.constraints();
        let demands = Demands::new(self.units.len(), &reservations, &constraints);
        let mut budget = AUTOMATA_BUDGET;
        let size = |automaton: &port::Automaton| {
            let is_queried = |unit: &UnitId| self.units[unit.index()].queried;
            let queried: Vec<_> = automaton.units.iter().copied().filter(is_queried).collect();
            let given =
                Given { units: &automaton.units, queried: &queried, choice: self.choice, collapse: self.collapse };
            match given.states(&demands, &mut budget) {
                Ok(states) => Ok(AutomatonSize { name: automaton.name.clone(), states }),
                Err(_) => Err(automaton.place.error(&self.files, Problem::Explodes(automaton.name.clone()))),
            }
        };
        self.automata.iter().map(size).collect()
    }
}
