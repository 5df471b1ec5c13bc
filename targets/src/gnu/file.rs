//! A file that has been read as far as it can be without scheduling it.

use pipewright::Machine;

use super::analysis::conventions::{self, Reading};
use super::expand::Expansion;
use super::registers::Core;
use super::restrictions::Restrictions;
use super::source::Source;
use super::words::{Marks, without_comments};
use super::{Context, sanity, write};
use crate::dialect::in_parallel;
use crate::{Message, Settings};

/// The text that a [`File`] borrows.
pub(super) struct Text<'t> {
    pub expansion: Expansion<'t>,
    /// That without its comments.
    pub code: String,
}

impl<'t> Text<'t> {
    pub fn of(machine: &Machine, text: &'t str, settings: &Settings) -> Result<Self, Message> {
        let marks = Marks::of(machine);
        let code = without_comments(text, marks)?;
        let expansion = Expansion::of(text, &code, marks, settings);
        let code = if expansion.is_identity() {
            code
        } else {
            without_comments(&expansion.text, marks).map_err(|message| expansion.locate(message))?
        };
        Ok(Self { expansion, code })
    }
}

pub(super) struct File<'f> {
    pub core: &'f Core<'f>,
    pub expansion: &'f Expansion<'f>,
    pub source: Source<'f>,
    /// One for each routine.
    pub readings: Vec<Reading>,
    pub restrictions: Restrictions,
    pub labels: write::Labels,
}

impl<'f> File<'f> {
    /// The line of an error is one of the expansion.
    pub fn read(core: &'f Core<'f>, text: &'f Text<'f>, settings: &Settings) -> Result<Self, Message> {
        let source = Source::read(core, &text.expansion.text, &text.code)?;
        let mut readings =
            in_parallel(&source.routines, &Settings::default(), |routine| Reading::of(core, &source, routine));
        sanity::check(core, &source, &readings)?;
        conventions::join_neighbours(&source, &mut readings);
        conventions::distrust_callers(&source, &mut readings);
        conventions::keep_distances(core, &source, &mut readings);
        let restrictions = Restrictions::of_file(core, &source, &readings, settings)?;
        Ok(Self {
            core,
            expansion: &text.expansion,
            labels: write::Labels::new(&source),
            source,
            readings,
            restrictions,
        })
    }

    pub fn context(&self) -> Context<'_> {
        Context { core: self.core, source: &self.source, labels: &self.labels, expansion: self.expansion }
    }
}
