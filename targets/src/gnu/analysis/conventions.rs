//! Finds the routines that do not follow the calling convention, and those that call them.

use pipewright_mdl::RegSet;
use rustc_hash::FxHashMap;

use super::State;
use super::liveness::{self, Interface};
use super::stack::{self, Stack};
use crate::gnu::body::{Bailout, Body, Control, Op, StackUse};
use crate::gnu::registers::{Core, meet, only};
use crate::gnu::source::{ItemId, Routine, Source};

/// A routine that has been read, with what can be told from it alone.
pub(crate) struct Reading {
    /// An error if it has to be left as it is.
    pub body: Result<Body, Bailout>,
    pub stack: Stack,
    /// Whether a caller may have to pass it more than the standard says, or get more back.
    is_private: bool,
}

impl Reading {
    pub fn of(core: &Core<'_>, source: &Source<'_>, routine: &Routine) -> Self {
        // Of what cannot be analysed, only a function that other files can call is taken to follow the standard.
        let is_hidden = routine.entry.is_none_or(|entry| !source.symbols.is_exported(source[entry].name));
        let mut body = match Body::read(core, source, routine) {
            Ok(body) if body.caution.is_none() && !body.is_private => body,
            body => return Self { body, stack: Stack::default(), is_private: is_hidden },
        };
        let stack = stack::analyse(core, source, &mut body);
        body.is_private |= stack.breaks_promise;
        find_unread(core, &mut body);
        let reads_more = body.is_called_here && {
            let read = liveness::annotate(core, &mut body, &Interface { ignores_saves: true, ..Interface::default() });
            !(read - core.abi.arguments - core.machine.registers.reserved - only(core.link)).is_empty()
        };
        Self {
            is_private: reads_more || body.is_private || (is_hidden && stack.may_break_promise),
            body: Ok(body),
            stack,
        }
    }
}

/// Looks for results that nothing in `body` reads, and that the standard gives no meaning where control leaves it.
/// They are there for the caller, or for the callee.
fn find_unread(core: &Core<'_>, body: &mut Body) {
    let (abi, link) = (core.abi, only(core.link));
    let kept = abi.preserved | core.machine.registers.reserved;
    // A result takes two general registers at most, unless the function follows another variant of the convention.
    let results = (abi.results & core.general).iter().take(2).collect::<RegSet>() | (abi.results - core.general);
    let interface = Interface {
        at_call: abi.arguments,
        at_tail_call: abi.arguments | kept | link,
        at_return: kept | results,
        ..Interface::default()
    };
    liveness::annotate(core, body, &interface);
    let (mut is_for_caller, mut is_for_callee) = (false, false);
    let frame = only(core.sp) | core.quirks.frame_pointer(core, body.mode);
    let entry = Unread { registers: RegSet::EMPTY, frame, unreadable: core.zero | core.counter };
    super::forward(core, body, entry, |unread, op| match op.control {
        Control::Return => is_for_caller |= !(unread.registers | (op.written() - kept - results - link)).is_empty(),
        Control::Call(_) | Control::TailCall(_) => is_for_callee |= !(unread.registers - core.flags - link).is_empty(),
        _ => {}
    });
    body.has_more_results |= is_for_caller;
    body.is_private |= is_for_callee;
}

#[derive(Clone, PartialEq)]
struct Unread {
    /// Those that may hold the result of an instruction that is of no use to its own routine.
    registers: RegSet,
    /// sp and the frame pointer, whose addresses are there for an unwinder too.
    frame: RegSet,
    /// The registers in which no result can be left for anyone.
    unreadable: RegSet,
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
        if is_useless && op.control == Control::Continue {
            self.registers |= written - op.live_after - excused - self.unreadable;
        }
    }
}

/// A routine that another runs on into is a part of that one too, whose convention is unknown.
pub(crate) fn join_neighbours(source: &Source<'_>, readings: &mut [Reading]) {
    for next in 1..readings.len() {
        let [before, own] = [next - 1, next].map(|position| &source.routines[position]);
        let runs_on = readings[next - 1].body.as_ref().is_ok_and(|body| body.runs_on);
        if let Some(body) = readings[next].body.as_mut().ok().filter(|_| runs_on) {
            body.has_more_results |= source[before.code.start].mode.section == source[own.code.start].mode.section;
        }
    }
}

/// Makes every routine [private](Body::is_private) that calls, or jumps to, code with a private convention.
pub(crate) fn distrust_callers(source: &Source<'_>, readings: &mut [Reading]) {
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
                Some(callee) => callers[callee].push(caller),
                None => pending.push(caller),
            }
        }
    }
    while let Some(caller) = pending.pop() {
        if let Ok(body) = &mut readings[caller].body {
            body.is_private = true;
        }
        // What the callee reads may come from further up, unless other files call this one too.
        if source.routines[caller].entry.is_none_or(|entry| !source.symbols.is_exported(source[entry].name)) {
            pending.append(&mut callers[caller]);
        }
    }
}

/// A routine that works out an address from its own may reach past its neighbours, so they too have to keep their size.
pub(crate) fn keep_distances(core: &Core<'_>, source: &Source<'_>, readings: &mut [Reading]) {
    let positional = readings.iter().filter_map(|reading| reading.body.as_ref().ok().filter(|body| body.is_positional));
    let causes: FxHashMap<u32, usize> =
        positional.filter_map(|body| Some((body.mode.section, body.caution.as_ref()?.line))).collect();
    for (routine, reading) in source.routines.iter().zip(readings) {
        let mode = source[routine.code.start].mode;
        let (Some(&line), Ok(body)) = (causes.get(&mode.section), &mut reading.body) else { continue };
        let reason = "its size may matter to this line, which uses its own address with no label to say where";
        body.distrust(line, reason);
        body.is_positional = true;
        if core.quirks.has_several_sizes(core, mode) {
            reading.body = Err(Bailout::new(line, reason));
        }
    }
}
