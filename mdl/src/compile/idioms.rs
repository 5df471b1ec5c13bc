//! Tests that each idiom is an instruction of the `cpu`, and does what it is declared for.

use super::diagnostic::{Problem, some_of};
use super::expect::lexicon::Plain;
use super::lower::Lowered;
use super::resolve::{Scope, choose};
use super::syntax::ast::{Idiom, Item};
use crate::{AsmIdiom, Control, Form, Machine, Task};

const TASKS: [(&str, Task); 12] = [
    ("copy", Task::Copy),
    ("spill", Task::Spill),
    ("reload", Task::Reload),
    ("spill_pair", Task::SpillPair),
    ("reload_pair", Task::ReloadPair),
    ("push", Task::Push),
    ("pop", Task::Pop),
    ("add", Task::Add),
    ("subtract", Task::Subtract),
    ("mask", Task::Mask),
    ("jump", Task::Jump),
    ("return", Task::Return),
];

/// The idioms of a `cpu`, its own before those that it inherits. An imported one that it cannot read is left out, since
/// that instruction is one which it does not support.
pub fn read(scope: &Scope<'_>, lowered: &Lowered) -> Vec<AsmIdiom> {
    let mut idioms = Vec::new();
    for item in scope.lineage.blocks.iter().rev().flat_map(|block| &block.items) {
        let Item::Idiom(written) = &item.value else { continue };
        let Some(idiom) = resolve(scope, written) else { continue };
        match fault(&lowered.machine, &idiom) {
            None => idioms.push(idiom),
            Some(fault) if item.span.is_in_main_file() && lowered.faulty.is_empty() => {
                scope.reporter.report(Problem::error(written.text.span, fault));
            }
            Some(_) => {}
        }
    }
    idioms
}

fn resolve(scope: &Scope<'_>, written: &Idiom) -> Option<AsmIdiom> {
    let task = choose(&written.task, &TASKS, "task", scope.reporter)?;
    let class = written.class.as_ref().map(|name| scope.registers.class(&name.value)).transpose().ok()?;
    let (name, text) = (&written.task.value, written.text.value.trim());
    let moves_registers = !matches!(task, Task::Add | Task::Subtract | Task::Mask | Task::Jump | Task::Return);
    // A sum may have a class, for the counters that are narrower than a register.
    let problem = if moves_registers != class.is_some() && !matches!(task, Task::Add | Task::Subtract) {
        let message = if moves_registers { "needs `for` and a register class" } else { "is for no register class" };
        Problem::error(written.task.span, format!("`idiom {name}` {message}"))
    } else if let Some(hole) = task.holes().iter().find(|hole| !text.contains(&format!("{{{hole}}}"))) {
        Problem::error(written.text.span, format!("this lacks `{{{hole}}}`"))
            .note(format!("the holes of `{name}` are {}", some_of(task.holes().iter().copied())))
    } else {
        return Some(AsmIdiom { task, class, text: text.to_owned().into() });
    };
    scope.reporter.report(problem);
    None
}

/// What is wrong with `idiom`, as a sample of it shows.
fn fault(machine: &Machine, idiom: &AsmIdiom) -> Option<String> {
    let Some(abi) = &machine.isa.abi else { return Some("an idiom needs an `abi`".to_owned()) };
    let registers = &machine.registers;
    let name = |position: usize| {
        let class = idiom.class?;
        registers.name_in(machine[class].member(position.min(machine[class].starts.len() - 1))?, class)
    };
    let (first, second) = (name(1).unwrap_or_default(), name(2).unwrap_or_default());
    let (stack, list) = (registers.name(abi.stack).unwrap_or_default(), format!("{{{first}}}"));
    let general = registers.name(abi.link).unwrap_or_default();
    let (mnemonic, operands) = idiom.spell(&match idiom.task {
        Task::Copy => vec![first, second],
        Task::Spill | Task::Reload => vec![first, stack, "16"],
        Task::SpillPair | Task::ReloadPair => vec![first, second, stack, "16"],
        Task::Push | Task::Pop => vec![&*list],
        Task::Add | Task::Subtract if idiom.class.is_some() => vec![first, second, "16"],
        Task::Add | Task::Subtract => vec![stack, stack, "16"],
        Task::Mask => vec![general, general, "3"],
        Task::Jump | Task::Return => vec!["there"],
    });
    let Some(statement) = machine.read(mnemonic, &operands, &Plain(registers)).into_iter().next() else {
        return Some(format!("no form reads this, as in `{mnemonic} {operands}`"));
    };
    lacks(&machine[statement.form], idiom.task).map(|effect| format!("`{mnemonic} {operands}` needs {effect}"))
}

/// The effect that `form` would need to serve for `task`, if it does not have that.
fn lacks(form: &Form, task: Task) -> Option<&'static str> {
    let moves = |is_store: bool| {
        form.has_tag("verbatim")
            && form.memory.as_ref().is_some_and(|it| it.is_store == is_store && it.address.is_some())
    };
    let (has, effect) = match task {
        Task::Copy => {
            (matches!(&form.results[..], [(_, from)] if from.as_operand().is_some()), "a result such as `d = a;`")
        }
        Task::Spill | Task::SpillPair | Task::Push => (moves(true), "`stores … at …;` and `tag verbatim;`"),
        Task::Reload | Task::ReloadPair | Task::Pop => (moves(false), "`loads … at …;` and `tag verbatim;`"),
        Task::Add | Task::Subtract => (form.results.len() == 1, "a result such as `d = a + b;`"),
        Task::Mask => (form.results.len() == 1, "a result such as `d = a & b;`"),
        Task::Jump | Task::Return => (matches!(form.control, Control::Branch { .. }), "a `branch`"),
    };
    (!has).then_some(effect)
}
