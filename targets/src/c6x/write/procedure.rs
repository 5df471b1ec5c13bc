//! A scheduled function as packets, with NOPs for the cycles in between.

use pipewright::Schedule;
use pipewright::code::{Block, BlockId, Flow, Function, Inst, Origin, Replay, Role};
use pipewright_mdl::{Argument, Control, Expression};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Listing, remarks};
use crate::c6x::read::Routine;
use crate::c6x::select;
use crate::report::{Report, Subject};
use crate::{Message, Settings, Syntax, instruction};

/// The most cycles that one NOP waits.
const MAX_WAIT: u32 = 9;
/// How many words a `BDEC` or `BPOS` reaches either way, less a fetch packet, from whose start it counts.
const SHORT_REACH: usize = 512 - 8;

/// The text of the procedure that is the `number`th of its file, without its label, and its report.
pub(in crate::c6x) fn procedure(
    number: usize,
    routine: &Routine<'_>,
    schedule: &Schedule<'_>,
    settings: &Settings,
    messages: &mut Vec<Message>,
) -> (String, Report) {
    let function = &schedule.function;
    let targets: FxHashSet<BlockId> = function.insts().filter_map(target).collect();
    let loops: FxHashMap<_, _> = schedule.loops.iter().map(|report| (report.block, report)).collect();
    let stem = format!("{}{number}", if settings.syntax == Syntax::Ti { "$PW$L" } else { ".L" });
    let mut writer = Writer { stem, routine, function, out: Listing::default(), calls: 0 };
    for id in function.layout() {
        if let Some(report) = loops.get(&id) {
            remarks::on_loop(routine, report, messages).iter().for_each(|line| writer.out.comment(line));
        }
        if targets.contains(&id) {
            writer.out.label(&writer.label(id));
        }
        writer.block(&function[id]);
    }
    let name = routine.procedure.name;
    if routine.procedure.is_named_function() && settings.syntax == Syntax::Ti {
        writer.out.directive(".endasmfunc");
    } else if routine.procedure.is_named_function() {
        writer.out.directive(format!(".type {name}, @function"));
        writer.out.directive(format!(".size {name}, . - {name}"));
    }
    let line_of = |id| routine.line(Origin::Source(id)).filter(|line| line.at.file.is_none()).map(|line| line.at.line);
    let subject = Subject {
        name,
        line: routine.procedure.head.at.line,
        source: &routine.function,
        schedule,
        line_of: &line_of,
        text_of: &|block, inst| writer.text(&function[block], inst),
        name_of: &|value| routine.variables.get(&value).cloned(),
        promise: Some("`.no_mdep`"),
        can_pipeline: true,
        rival: None,
    };
    let report = subject.report(settings.explain);
    (writer.out.0, report)
}

/// Whether each `BDEC` and `BPOS` is near enough to its label.
pub(in crate::c6x) fn is_in_reach(function: &Function<'_>) -> bool {
    let (mut words, mut starts, mut branches) = (0, FxHashMap::default(), Vec::new());
    for id in function.layout() {
        starts.insert(id, words);
        for step in steps(&function[id]) {
            let Step::Packet(packet) = step else {
                words += 1;
                continue;
            };
            words += usize::from(has_mask(packet));
            for inst in packet {
                if let Some(target) = target(inst).filter(|_| select::is_tagged(function.machine, inst, "counts")) {
                    branches.push((words, target));
                }
                words += 1 + usize::from(matches!(inst.flow, Flow::Call(_)));
            }
        }
    }
    branches.iter().all(|(from, to)| starts.get(to).is_none_or(|start: &usize| start.abs_diff(*from) < SHORT_REACH))
}

/// Whether `packet` starts with an SPMASK.
fn has_mask(packet: &[Inst]) -> bool {
    packet.iter().any(|inst| inst.is_masked)
}

fn target(inst: &Inst) -> Option<BlockId> {
    if let Flow::Branch { target, .. } = inst.flow { Some(target) } else { None }
}

/// What one execute packet holds.
enum Step<'f> {
    Packet(&'f [Inst]),
    Wait(u32),
}

fn steps(block: &Block) -> Vec<Step<'_>> {
    let waits =
        |cycles: u32| (0..cycles).step_by(MAX_WAIT as usize).map(move |done| Step::Wait(MAX_WAIT.min(cycles - done)));
    let (mut steps, mut now) = (Vec::new(), 0);
    for packet in block.insts.chunk_by(|one, other| one.cycle == other.cycle) {
        let idle = packet[0].cycle.saturating_sub(now);
        // SPKERNEL must not directly follow a NOP of several cycles.
        let last = u32::from(idle > 1 && packet.iter().any(|inst| inst.flow == Flow::LoopEnd));
        steps.extend(waits(idle - last).chain(waits(last)).chain([Step::Packet(packet)]));
        now = packet[0].cycle + 1;
    }
    steps.extend(waits(block.cycles.unwrap_or(0).saturating_sub(now)));
    steps
}

struct Writer<'w> {
    /// How its labels start.
    stem: String,
    routine: &'w Routine<'w>,
    function: &'w Function<'w>,
    out: Listing,
    /// The calls through a register so far, each of which needs a label to return to.
    calls: usize,
}

impl<'w> Writer<'w> {
    /// A label that no other procedure has.
    fn label(&self, block: BlockId) -> String {
        match self.routine.labels.get(&block) {
            Some(line) => format!("{}_{}", self.stem, line.label),
            None => format!("{}_{}", self.stem, block.index()),
        }
    }

    fn block(&mut self, block: &Block) {
        for step in steps(block) {
            match step {
                Step::Wait(cycles) => self.out.instruction("", "", "nop", &cycles.to_string(), ""),
                Step::Packet(packet) => self.packet(block, packet),
            }
        }
    }

    fn packet(&mut self, block: &Block, packet: &[Inst]) {
        let mut members: Vec<&Inst> = packet.iter().collect();
        members.sort_by_key(|inst| !matches!(inst.flow, Flow::LoopStart | Flow::LoopEnd));
        let (mut calls_register, has_mask) = (false, has_mask(packet));
        if has_mask {
            self.out.instruction("", "", "spmask", "", " set-up: what has `^` runs once");
        }
        for (position, inst) in members.into_iter().enumerate() {
            let (mnemonic, operands) = self.statement(block, inst);
            let bars = match (inst.is_masked, has_mask || position > 0) {
                (true, _) => "||^",
                (false, true) => "||",
                (false, false) => "",
            };
            let comment = remarks::on_instruction(self.routine, self.function, inst);
            self.out.instruction(bars, &self.guard(inst), mnemonic, &operands, &comment);
            calls_register |= select::form(self.function.machine, inst).is_some_and(|form| {
                matches!(form.control, Control::Call(target) if form.fields[usize::from(target)].kind.direction().is_some())
            });
        }
        // The scheduler sees a call as one cycle. CALLP waits out its delay slots by itself, and CALL needs this.
        if calls_register {
            self.calls += 1;
            let back = format!("{}return{}", self.stem, self.calls);
            self.out.instruction("", "", "addkpc", &format!(".s2 {back}, B3, 4"), "");
            self.out.label(&back);
        }
    }

    /// `inst` on its own, as a report shows it.
    fn text(&self, block: &Block, inst: &Inst) -> String {
        let (mnemonic, operands) = self.statement(block, inst);
        let guard = inst.guard.map(|_| format!("[{}] ", self.guard(inst))).unwrap_or_default();
        format!("{guard}{mnemonic} {operands}")
    }

    fn guard(&self, inst: &Inst) -> String {
        let predicate = inst.operands.iter().find(|operand| operand.role == Role::Guard);
        let name =
            predicate.and_then(|operand| self.function.machine.registers.name(self.function.register(operand.part)?));
        let negation = if inst.guard.is_some_and(|guard| guard.negated) { "!" } else { "" };
        name.map(|name| format!("{negation}{name}")).unwrap_or_default()
    }

    /// The mnemonic of `inst` and the rest of its text, with the fields filled in that depend on the layout.
    fn statement(&self, block: &Block, inst: &Inst) -> (&'w str, String) {
        let replay = |block: &Block| block.pipelined.as_ref()?.replay;
        let fields: Vec<String> =
            match (&inst.flow, replay(block), block.next.and_then(|next| replay(&self.function[next]))) {
                (&Flow::Branch { target, .. }, ..) => vec![self.label(target)],
                (Flow::LoopStart, _, Some(Replay { interval, is_tested: true, .. })) => {
                    return ("sploopw", interval.to_string());
                }
                (Flow::LoopEnd, Some(Replay { is_tested: true, .. }), _) => vec!["0".into(); 2],
                (Flow::LoopStart, _, Some(Replay { interval, bias, .. })) => {
                    return (if bias > 0 { "sploopd" } else { "sploop" }, interval.to_string());
                }
                (Flow::LoopEnd, Some(Replay { interval, resume, .. }), _) => {
                    vec![(resume / interval).to_string(), (resume % interval).to_string()]
                }
                _ => Vec::new(),
            };
        let Some(mut statement) = instruction::statement(inst).cloned() else { return ("?", String::new()) };
        let first = match self.function.machine[statement.form].control {
            Control::Branch { target, .. } => target.into(),
            _ => 0,
        };
        for (argument, text) in statement.arguments.iter_mut().skip(first).zip(fields) {
            *argument = Argument::Expression(Expression { text, value: None });
        }
        let mnemonic = &self.function.machine.isa.mnemonics[usize::from(statement.mnemonic)].name;
        (mnemonic, instruction::print(self.function, inst, &statement))
    }
}
