//! The comments that tie the output to the source.

use pipewright::code::{Flow, Function, Inst, Origin, Reason};
use pipewright::loops::{LoopReport, Obstacle};

use crate::c6x::read::Routine;
use crate::{Message, Severity};

/// The source line of `inst`, or why it was added.
pub(super) fn on_instruction(routine: &Routine<'_>, function: &Function<'_>, inst: &Inst) -> String {
    let mut names =
        inst.operands.iter().filter_map(|operand| routine.variables.get(&function[operand.part.value].root));
    let name = names.next().map_or("a value", String::as_str);
    let reason = match (inst.origin, routine.line(inst.origin)) {
        (_, Some(line)) if line.comment.trim_ascii().is_empty() => return format!(" {}: {line}", line.at),
        (_, Some(line)) => return format!(" {}: {line} ;{}", line.at, line.comment),
        (Origin::Added(reason), _) => reason,
        _ => return String::new(),
    };
    match (reason, &inst.flow) {
        (_, Flow::LoopStart | Flow::LoopEnd | Flow::Interrupts { .. }) => String::new(),
        (Reason::Crossing, _) => format!(" copy {name} to the other side"),
        (Reason::Lifetime, _) => format!(" keep {name} while the next iteration overwrites it"),
        (Reason::Spill, _) => format!(" spill {name}"),
        (Reason::Reload, _) => format!(" reload {name}"),
        (Reason::PointerUpdate, _) => format!(" advance {name}"),
        (Reason::LoopControl, _) => " loop control".into(),
        (Reason::Frame, _) => " stack frame".into(),
        _ => format!(" copy {name}"),
    }
}

/// What became of a loop. One that could not be pipelined gets a note in `messages` as well.
pub(super) fn on_loop(routine: &Routine<'_>, report: &LoopReport, messages: &mut Vec<Message>) -> Vec<String> {
    let first = routine.function.blocks.get(report.block).and_then(|block| block.insts.first());
    let label = routine.labels.get(&report.block).copied();
    let head = label.or_else(|| routine.line(first?.origin)).unwrap_or(routine.procedure.head);
    let title = label.map_or("the loop".to_owned(), |line| format!("loop `{}`", line.label));
    let count = |number: u32, noun: &str| format!("{number} {noun}{}", if number == 1 { "" } else { "s" });
    let heading = |text: &str| format!("---- Line {}, {title}: {text}", head.at);
    match &report.outcome {
        Ok(overlap) => {
            let (iterations, cycles) = (count(overlap.iterations, "iteration"), count(overlap.interval, "cycle"));
            let place = if overlap.is_buffered { "in the loop buffer" } else { "with a prologue and an epilogue" };
            let mut lines =
                vec![heading(&format!("{iterations} every {cycles}, {}, {place}.", count(overlap.stages, "stage")))];
            lines.extend(overlap.masks_interrupts.then(|| "---- Interrupts are off while it runs.".to_owned()));
            let stalls = count(overlap.bank_stalls, "cycle");
            lines.extend((overlap.bank_stalls > 0).then(|| format!("---- Banks of memory add {stalls} to each.")));
            lines
        }
        Err(refusal) if refusal.obstacle == Obstacle::WrittenOut => vec![heading(&format!("{refusal}."))],
        Err(refusal) => {
            let culprit = refusal.inst.and_then(|id| routine.line(Origin::Source(id)));
            if refusal.obstacle != Obstacle::Off {
                let note = Message::new(Severity::Note, format!("{title} is not pipelined: {refusal}"));
                let means = if refusal.obstacle == Obstacle::Memory { " with `.no_mdep`" } else { "" };
                let help = refusal.obstacle.remedy().map(|remedy| format!("{remedy}{means}"));
                let note = help.into_iter().fold(note, Message::with_help);
                messages.push(culprit.unwrap_or(head).at.place(note));
            }
            let place = culprit.map(|line| format!(" (line {})", line.at)).unwrap_or_default();
            vec![heading(&format!("not pipelined, since {refusal}{place}."))]
        }
    }
}
