//! Finds the routines that do not follow the procedure call standard, and those that call them.

use pipewright_mdl::RegSet;

use super::State;
use super::liveness::{self, Interface};
use super::stack::{self, Stack};
use crate::arm::body::{Bailout, Body, Control, Op, StackUse};
use crate::arm::registers::{Arm, IP, LR, PC, SP, meet};
use crate::arm::source::{ItemId, Routine, Source};

/// A routine that has been read, with what can be told from it alone.
pub(in crate::arm) struct Reading {
    /// An error if it has to be left as it is.
    pub body: Result<Body, Bailout>,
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
        let stack = stack::analyse(arm, source, &mut body);
        if let Some((item, unit)) = stack.broken_promise {
            let reason =
                format!("it leaves with {} changed, so its calling convention is private", arm.name_of_unit(unit));
            body.distrust(source[item].line, reason);
        }
        find_unread(arm, source, &mut body);
        let reads_more = body.is_called_here && {
            let read = liveness::annotate(arm, &mut body, &Interface { ignores_saves: true, ..Interface::default() });
            !(read - arm.arguments() - arm.cores([SP, LR, PC])).is_empty()
        };
        Self {
            is_private: reads_more || body.caution.is_some() || (is_hidden && stack.may_break_promise),
            body: Ok(body),
            stack,
        }
    }
}

/// Looks for results that nothing in `body` reads, and that the standard gives no meaning where control leaves it.
/// They are there for the caller, or for the callee.
fn find_unread(arm: &Arm<'_>, source: &Source<'_>, body: &mut Body) {
    let (kept, arguments) = (arm.callee_saved() | arm.cores([SP]), arm.arguments());
    let interface = Interface {
        at_call: arguments,
        at_tail_call: arguments | kept | arm.cores([LR]),
        at_return: kept | arm.cores(0..2) | arm.doubles(0..8),
        ..Interface::default()
    };
    liveness::annotate(arm, body, &interface);
    let (mut is_for_caller, mut for_callee) = (false, None);
    let entry = Unread { registers: RegSet::EMPTY, frame: arm.cores([SP, body.frame_pointer()]) };
    super::forward(arm, body, entry, |unread, op| match op.control {
        Control::Return => is_for_caller |= !(unread.registers | (op.written() & arm.cores([IP]))).is_empty(),
        Control::Call(_) | Control::TailCall(_) if !(unread.registers - arm.flags() - arm.cores([LR])).is_empty() => {
            for_callee.get_or_insert(op.item);
        }
        _ => {}
    });
    body.has_more_results |= is_for_caller;
    if let Some(call) = for_callee {
        body.distrust(
            source[call].line,
            "it sets a register that only a callee with a private calling convention could read",
        );
    }
}

#[derive(Clone, PartialEq)]
struct Unread {
    /// Those that may hold the result of an instruction that is of no use to its own routine.
    registers: RegSet,
    /// sp and the frame pointer, whose addresses are there for an unwinder too.
    frame: RegSet,
}

impl State for Unread {
    fn join(&mut self, other: &Self) {
        self.registers |= other.registers;
    }

    fn run(&mut self, op: &Op) {
        let written = op.written();
        let is_useless = !meet(written, op.live_after) || matches!(op.stack, StackUse::Access { .. });
        let excused = if op.stack == StackUse::None { RegSet::EMPTY } else { self.frame };
        self.registers = self.registers - written;
        if is_useless {
            self.registers |= written - op.live_after - excused;
        }
    }
}

/// A routine that another runs on into is a part of that one too, whose convention is unknown.
pub(in crate::arm) fn join_neighbours(source: &Source<'_>, readings: &mut [Reading]) {
    for next in 1..readings.len() {
        let [before, own] = [next - 1, next].map(|position| &source.routines[position]);
        let runs_on = readings[next - 1].body.as_ref().is_ok_and(|body| body.runs_on);
        if let Some(body) = readings[next].body.as_mut().ok().filter(|_| runs_on) {
            body.has_more_results |= source[before.code.start].mode.section == source[own.code.start].mode.section;
        }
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
