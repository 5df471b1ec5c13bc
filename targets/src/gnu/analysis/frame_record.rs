//! Finds a routine's frame pointer, and the record that it points at.
//!
//! A profiler or a crash reporter walks the stack by following saved frame pointers, from whichever instruction was
//! running. So a routine that keeps a frame pointer goes on keeping it, even if it is a leaf with nothing in its frame.

use pipewright_mdl::{RegSet, RegUnit};

use super::stack::{Contents, Word};
use crate::gnu::body::{Body, Op};
use crate::gnu::registers::Core;

/// The caller's frame pointer on the stack, perhaps with the return address directly above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FrameRecord {
    /// The frame pointer.
    pub register: RegUnit,
    pub has_link: bool,
    /// How far above the record's first word the frame pointer points: GCC takes the return address, and clang the
    /// saved frame pointer. `None` if it points elsewhere, so that no chain can be followed.
    pub offset: Option<i32>,
}

pub(crate) struct Finder {
    /// The register that compilers use in this instruction set. The other one counts only if it makes a chain.
    usual: RegSet,
    record: Option<FrameRecord>,
    /// The candidates that hold some data at some point, and so are no frame pointer.
    ordinary: RegSet,
}

impl Finder {
    pub fn new(core: &Core<'_>, body: &Body) -> Self {
        Self { usual: core.quirks.frame_pointer(core, body.mode), record: None, ordinary: RegSet::EMPTY }
    }

    /// Takes note of `op`, which starts from the state `before`.
    pub fn visit(&mut self, before: &Contents<'_>, op: &Op) {
        for unit in before.core.abi.frame.iter() {
            if !op.written().contains(unit)
                || before.loaded(op).any(|(to, _, word)| to == unit && word == Word::Entry(unit))
            {
                continue;
            }
            match op.inst.result(0).filter(|_| op.inst.memory.is_none()).map(|result| before.evaluate(&op.inst, result))
            {
                Some(Word::Address(address)) if !self.ordinary.contains(unit) => {
                    let record = record_at(before, unit, address);
                    let counts = |record: &FrameRecord| self.usual.contains(unit) || record.offset.is_some();
                    self.record = self.record.or(record.filter(counts));
                }
                _ => {
                    self.ordinary.insert(unit);
                    self.record.take_if(|record| record.register == unit);
                }
            }
        }
    }

    pub fn finish(self) -> Option<FrameRecord> {
        self.record
    }
}

/// The record that is made by setting `register` to `address`, if that register has been saved.
fn record_at(before: &Contents<'_>, register: RegUnit, address: i32) -> Option<FrameRecord> {
    let ([pointer, link], size) = ([register, before.core.link].map(Word::Entry), before.core.word_bytes());
    let (saved_at, ..) = before.frame().find(|&(_, _, word)| word == pointer)?;
    let has_link = before.word(saved_at + size, size) == link;
    let offset = Some(address - saved_at).filter(|&offset| offset == 0 || (offset == size && has_link));
    Some(FrameRecord { register, has_link, offset })
}
