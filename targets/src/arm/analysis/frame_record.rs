//! Finds a routine's frame pointer, and the record that it points at.
//!
//! A profiler or a crash reporter walks the stack by following saved frame pointers, from whichever instruction was
//! running. So a routine that keeps a frame pointer goes on keeping it, even if it is a leaf with nothing in its frame.

use pipewright_mdl::RegSet;

use super::stack::{Contents, Word};
use crate::arm::body::{Body, Op};
use crate::arm::registers::{FP, LR, THUMB_FP};

/// The caller's frame pointer on the stack, perhaps with the return address directly above it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::arm) struct FrameRecord {
    /// The number of the frame pointer.
    pub register: u8,
    pub has_link: bool,
    /// How far above the record's first word the frame pointer points: GCC takes the return address, and clang the
    /// saved frame pointer. `None` if it points elsewhere, so that no chain can be followed.
    pub offset: Option<i32>,
}

pub(super) struct Finder {
    /// The register that compilers use in this instruction set. The other one counts only if it makes a chain.
    usual: u8,
    record: Option<FrameRecord>,
    /// The candidates that hold some data at some point, and so are no frame pointer.
    ordinary: RegSet,
}

impl Finder {
    pub fn new(body: &Body) -> Self {
        Self { usual: body.frame_pointer(), record: None, ordinary: RegSet::EMPTY }
    }

    /// Takes note of `op`, which starts from the state `before`.
    pub fn visit(&mut self, before: &Contents<'_>, op: &Op) {
        for register in [FP, THUMB_FP] {
            let unit = before.arm.r(register).first;
            if !op.written().contains(unit)
                || before.loaded(op).any(|(to, at)| to == unit && before.word(at) == Word::Entry(unit))
            {
                continue;
            }
            match op.inst.result(0).filter(|_| op.inst.memory.is_none()).map(|result| before.evaluate(&op.inst, result))
            {
                Some(Word::Address(address)) if !self.ordinary.contains(unit) => {
                    let record = record_at(before, register, address);
                    let counts = |record: &FrameRecord| register == self.usual || record.offset.is_some();
                    self.record = self.record.or(record.filter(counts));
                }
                _ => {
                    self.ordinary.insert(unit);
                    self.record.take_if(|record| record.register == register);
                }
            }
        }
    }

    pub fn finish(self) -> Option<FrameRecord> {
        self.record
    }
}

/// The record that is made by setting `register` to `address`, if that register has been saved.
fn record_at(before: &Contents<'_>, register: u8, address: i32) -> Option<FrameRecord> {
    let [pointer, link] = [register, LR].map(|number| Word::Entry(before.arm.r(number).first));
    let (saved_at, _) = before.frame().find(|&(_, word)| word == pointer)?;
    let has_link = before.word(saved_at + 4) == link;
    let offset = Some(address - saved_at).filter(|&offset| offset == 0 || (offset == 4 && has_link));
    Some(FrameRecord { register, has_link, offset })
}
