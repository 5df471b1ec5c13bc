//! Finds the routines that do not follow the procedure call standard, and those that call them.

use super::liveness::{self, Interface};
use super::stack::{self, Stack};
use crate::arm::body::{Body, Control, Trouble};
use crate::arm::registers::{Arm, LR, PC, SP};
use crate::arm::source::{ItemId, Routine, Source};

/// A routine that has been read, with what can be told from it alone.
pub(in crate::arm) struct Reading {
    /// An error if it has to be left as it is.
    pub body: Result<Body, Trouble>,
    pub stack: Stack,
    /// Whether a caller may have to pass it more than the standard says, or get more back.
    is_private: bool,
}

impl Reading {
    pub fn of(arm: &Arm<'_>, source: &Source<'_>, routine: &Routine) -> Self {
        // Of what cannot be analysed, only a function that other files can call is taken to follow the standard.
        let is_hidden = routine.entry.is_none_or(|entry| !source.symbols.is_exported(source[entry].name));
        let mut body = match Body::read(arm, source, routine) {
            Ok(body) if body.caution.is_none() => body,
            body => return Self { body, stack: Stack::default(), is_private: is_hidden },
        };
        let stack = stack::analyse(arm, &mut body);
        if let Some((item, unit)) = stack.broken_promise {
            let register = arm
                .vector_lane(unit)
                .map_or(pipewright_mdl::Register { first: unit, lanes: 1 }, |lane| arm.d(lane / 2));
            let reason =
                format!("it returns with {} changed, so its calling convention is private", arm.name(register));
            body.distrust(source[item].line, reason);
        }
        let reads_more = body.is_called_here && {
            let read = liveness::annotate(arm, &mut body, &Interface { ignores_saves: true, ..Interface::default() });
            !(read - arm.arguments() - arm.cores([SP, LR, PC])).is_empty()
        };
        Self { is_private: reads_more || body.caution.is_some(), body: Ok(body), stack }
    }
}

/// Makes every routine keep its registers that calls, or jumps to, code with a private convention.
pub(in crate::arm) fn distrust_callers(source: &Source<'_>, readings: &mut [Reading]) {
    let called = |label: ItemId| {
        let position = source.routines.partition_point(|routine| routine.items.start <= label).checked_sub(1)?;
        (label < source.routines[position].code.start).then_some(position)
    };
    let mut callers = vec![Vec::new(); readings.len()];
    let mut pending = Vec::new();
    for (caller, reading) in readings.iter().enumerate() {
        for op in reading.body.iter().flat_map(Body::ops) {
            let (Control::Call(Some(label)) | Control::TailCall(Some(label))) = op.control else { continue };
            match called(label).filter(|&callee| !readings[callee].is_private) {
                Some(callee) => callers[callee].push((caller, op.item, label)),
                None => pending.push((caller, op.item, label)),
            }
        }
    }
    pending.reverse();
    while let Some((caller, call, label)) = pending.pop() {
        let reason = format!("it goes to `{}`, which may have a private calling convention", source[label].name);
        if let Ok(body) = &mut readings[caller].body {
            body.distrust(source[call].line, reason);
        }
        // What the callee reads may come from further up, unless other files call this one too.
        if source.routines[caller].entry.is_none_or(|entry| !source.symbols.is_exported(source[entry].name)) {
            pending.append(&mut callers[caller]);
        }
    }
}
