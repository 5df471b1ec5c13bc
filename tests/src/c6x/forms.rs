//! Instructions written from the forms of a description.

use pipewright_mdl::{Argument, Direction, Expression, FieldKind, Form, FormId, Machine, Statement};

/// Every mnemonic of `machine` with each of its forms.
pub fn all(machine: &Machine) -> impl Iterator<Item = (u16, FormId)> {
    (0..)
        .zip(machine.isa.mnemonics.iter())
        .flat_map(|(position, mnemonic)| mnemonic.forms.iter().map(move |&form| (position, form)))
}

/// The spelling of a mnemonic.
pub fn name(machine: &Machine, mnemonic: u16) -> &str {
    &machine.isa.mnemonics[usize::from(mnemonic)].name
}

/// An instruction on the units of `alternative`, with the text that `fill` gives for each field.
pub fn write(
    machine: &Machine,
    (mnemonic, form): (u16, FormId),
    alternative: usize,
    mut fill: impl FnMut(&FieldKind) -> String,
) -> String {
    let argument = |kind: &FieldKind| match kind {
        FieldKind::Register(..) => Argument::Register(fill(kind)),
        FieldKind::Implied(..) => Argument::Implied,
        FieldKind::Word(_) => Argument::Word(fill(kind).into()),
        _ => Argument::Expression(Expression { text: fill(kind), value: None }),
    };
    let arguments = machine[form].fields.iter().map(|field| &field.kind).map(argument).collect();
    let operands = machine.print(&Statement { mnemonic, form, arguments }, alternative, String::clone);
    format!("{} {operands}", name(machine, mnemonic))
}

/// `instruction` without its unit.
pub fn without_unit(instruction: &str) -> String {
    let words = instruction.split(' ').filter(|word| !word.starts_with('.'));
    words.collect::<Vec<_>>().join(" ")
}

/// The lines of a GNU assembly file that has every form on each of its units.
///
/// Each comes once with the lowest registers and numbers that it takes, and once with the highest, and a predicate
/// if it can have one. A form with a choice of words comes once for each.
pub fn every_encoding(machine: &Machine) -> Vec<String> {
    let mut lines = Vec::new();
    for (mnemonic, id) in all(machine) {
        let form = &machine[id];
        let words = |kind: &FieldKind| if let FieldKind::Word(words) = kind { words.len() } else { 0 };
        let rounds = form.fields.iter().map(|field| words(&field.kind)).fold(2, usize::max);
        for alternative in 0..machine[form.class].reservation.alternatives.len() {
            for round in 0..rounds {
                let text = write(machine, (mnemonic, id), alternative, |kind| extreme(machine, kind, round));
                let guard = if round % 2 == 0 || form.has_tag("unguarded") { "" } else { "[!B2]" };
                lines.push(match name(machine, mnemonic) {
                    "sploop" => format!("{text}\nnop\nspkernel"),
                    // Its two fields share six bits, in a way that depends on the interval.
                    "spkernel" => "sploop 1\nnop\nspkernel 63, 0\nsploop 14\nnop\nspkernel 3, 13".into(),
                    _ => format!("1: {guard} {text}"),
                });
            }
        }
    }
    lines
}

/// The lowest that a field takes in even rounds, and the highest in odd ones.
fn extreme(machine: &Machine, kind: &FieldKind, round: usize) -> String {
    let is_low = round.is_multiple_of(2);
    match kind {
        &FieldKind::Register(class, _) => {
            let class = &machine[class];
            let first = if is_low { class.starts.iter().next() } else { class.starts.iter().last() };
            let register = pipewright::Register { first: first.expect("a class has registers"), lanes: class.lanes };
            machine.registers.name(register).expect("a register has a name").to_owned()
        }
        FieldKind::Number { min, max, .. } => if is_low { min } else { max }.to_string(),
        FieldKind::Word(words) => words[round % words.len()].to_string(),
        _ => "elsewhere".into(),
    }
}

/// Whether `form` only computes: it touches no memory, and takes any register and no symbol.
pub fn computes(machine: &Machine, form: &Form) -> bool {
    let is_free = |kind: &FieldKind| match *kind {
        FieldKind::Register(class, _) => machine[class].starts.len() >= 16,
        FieldKind::Number { .. } | FieldKind::Expression => true,
        _ => false,
    };
    let writes = |kind: &FieldKind| matches!(kind, FieldKind::Register(_, Direction::Out | Direction::InOut));
    let kinds = || form.fields.iter().map(|field| &field.kind);
    let is_plain = form.memory.is_none() && form.control == pipewright_mdl::Control::Continue;
    is_plain && !form.has_tag("symbolic") && !form.has_tag("manual") && kinds().all(is_free) && kinds().any(writes)
}
