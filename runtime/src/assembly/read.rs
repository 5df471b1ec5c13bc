//! Reads one instruction whose registers are holes for values.

use pipewright_mdl::{
    Argument, Control, Expression, FieldKind, Lexicon, Machine, Mark, RegClassId, RegUnit, Register, Statement,
};

use super::statements;
use crate::code::{Function, Guard, Inst, Operand, Part, Role, Test, Value};

/// Stands for all the machine's own registers, with a lane for each unit, until they [get values](name_registers).
const MACHINE: Value = Value::from_raw_unchecked(u32::MAX);

/// Where the numbers of holes start, so that no list runs on from a real register into one.
const HOLES: usize = 1 << 10;

fn real(register: Register) -> Part {
    Part { value: MACHINE, lane: register.first.0 as u8, lanes: register.lanes }
}

/// Each pair of the description's opposite conditions, with the flags that it tests.
pub fn conditions(machine: &Machine) -> impl Iterator<Item = ([&str; 2], impl Iterator<Item = Register>)> {
    machine.isa.mark(Mark::Conditions).into_iter().flat_map(|all| all.split(',')).filter_map(|entry| {
        let mut words = entry.split_ascii_whitespace();
        Some(([words.next()?, words.next()?], words.filter_map(|flag| machine.registers.named(flag))))
    })
}

/// The instruction that `text` spells with `parts` in its holes, or why there is none.
pub(super) fn instruction(function: &Function<'_>, text: &str, parts: &[Part]) -> Result<Inst, &'static str> {
    let (machine, holes) = (function.machine, Holes { function, parts });
    let (predicate, text) = match text.trim().strip_prefix('[').and_then(|rest| rest.split_once(']')) {
        Some((predicate, rest)) => (Some(predicate.trim()), rest.trim()),
        None => (None, text.trim()),
    };
    let (mnemonic, operands) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
    if machine.isa.mnemonic(mnemonic).is_none() {
        let branch = conditional_branch(holes, mnemonic, operands).ok_or("the description has no such mnemonic")?;
        return predicate.map_or(Ok(branch), |_| Err("it has both a condition and a predicate"));
    }
    let mut readings = machine.read(mnemonic, operands, &holes);
    readings.retain(|own| predicate.is_none() || !machine[own.form].has_tag("unguarded"));
    let inst = build(machine, &readings).ok_or("no form of its mnemonic takes such operands")?;
    let Some(predicate) = predicate else { return Ok(inst) };
    let class = machine.isa.guards.ok_or("the description has no `guards`")?;
    let (part, _) = holes.register(predicate.trim_start_matches('!'), class).ok_or("that cannot be a predicate")?;
    let mut inst = inst.guarded(Guard { test: Test::NonZero, negated: predicate.starts_with('!') });
    inst.operands.push(Operand { class: Some(class), ..Operand::new(part, Role::Guard) });
    Ok(inst)
}

/// The instruction that has `readings` as its encodings.
pub(super) fn build(machine: &Machine, readings: &[Statement<Part>]) -> Option<Inst> {
    let first = readings.first()?;
    let (form, mut inst) = (&machine[first.form], statements::build(machine, readings, real)?);
    let positions = &statements::statement(&inst)?.arguments.clone();
    for ((field, argument), number) in form.fields.iter().zip(positions).zip(0..) {
        match (&field.kind, argument) {
            (FieldKind::List { .. }, Argument::List(members)) => {
                // Nothing would keep several values in the order that a list needs.
                let is_real = members.iter().all(|&at| inst.operands[usize::from(at)].part.value == MACHINE);
                (is_real || members.len() == 1).then_some(())?;
            }
            (_, &Argument::Register(at)) => inst.operands[usize::from(at)].is_early = form.early == Some(number),
            _ => {}
        }
    }
    // The zero register keeps nothing.
    let (zero, operands) = (machine.isa.abi.as_ref().and_then(|abi| abi.zero).map(real), &inst.operands);
    inst.results.retain(|&(position, _)| Some(operands[usize::from(position)].part) != zero);
    inst.sets_status = form.has_tag("saturates");
    inst.is_unique = form.has_tag("positional");
    Some(inst)
}

/// A branch with one of the description's [`conditions`] after its mnemonic.
fn conditional_branch(holes: Holes<'_>, mnemonic: &str, operands: &str) -> Option<Inst> {
    let (machine, mnemonic) = (holes.function.machine, mnemonic.to_ascii_lowercase());
    conditions(machine).zip(0..).find_map(|((names, flags), code)| {
        let (negated, stem) =
            names.iter().enumerate().find_map(|(at, name)| Some((at == 1, mnemonic.strip_suffix(name)?)))?;
        let mut readings = machine.read(stem, operands, &holes);
        readings.retain(|own| matches!(machine[own.form].control, Control::Branch { .. }));
        let mut inst = build(machine, &readings)?.guarded(Guard { test: Test::Code(code), negated });
        inst.operands.extend(flags.map(|flag| Operand::new(real(flag), Role::Guard)));
        inst.is_if_unequal = code == 0 && negated;
        Some(inst)
    })
}

/// Whether `inst` names a register of the machine that has no value yet.
pub(super) fn names_registers(inst: &Inst) -> bool {
    inst.operands.iter().any(|operand| operand.part.value == MACHINE)
}

/// Gives a value of `function` to each register of the machine that `inst` names.
pub(super) fn name_registers(function: &mut Function<'_>, inst: &mut Inst) {
    for operand in inst.operands.iter_mut().filter(|operand| operand.part.value == MACHINE) {
        operand.part =
            fixed(function, Register { first: RegUnit(operand.part.lane.into()), lanes: operand.part.lanes });
    }
}

/// A new value that is `register`.
pub(super) fn fixed(function: &mut Function<'_>, register: Register) -> Part {
    let class = function.machine.registers.classes.iter().position(|class| class.contains(register));
    let value = function.fixed(RegClassId(class.unwrap_or(0) as u16), register.first);
    function[value].lanes = register.lanes;
    function.whole(value)
}

#[derive(Clone, Copy)]
struct Holes<'a> {
    function: &'a Function<'a>,
    parts: &'a [Part],
}

impl Lexicon for Holes<'_> {
    type Register = Part;

    fn register<'t>(&self, text: &'t str, class: RegClassId) -> Option<(Part, &'t str)> {
        let (machine, registers) = (self.function.machine, &self.function.machine.registers);
        let Some((hole, rest)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) else {
            return registers.read(text, class).map(|(register, rest)| (real(register), rest));
        };
        let (number, view) = hole.split_once(':').map_or((hole, None), |(number, view)| (number, Some(view)));
        let part = *self.parts.get(number.parse::<usize>().ok()?)?;
        let own = self.function[part.value].class;
        let view = match view {
            Some(name) => {
                let position = registers.classes.iter().position(|class| class.name.eq_ignore_ascii_case(name));
                registers.class_named(name).or(position.map(|position| RegClassId(position as u16)))?
            }
            None => own,
        };
        // Some register has to suit the value, and go by the same name in the form as in the hole.
        let starts = machine[own].starts.iter().map(|first| first.plus(part.lane));
        let mut members = starts.map(|first| Register { first, lanes: part.lanes });
        let sample = members.find(|&sample| machine[class].contains(sample) && machine[view].contains(sample))?;
        let is_alike = machine[class].low_bits == machine[view].low_bits;
        (is_alike && machine[class].naming(sample) == machine[view].naming(sample)).then_some((part, rest))
    }

    /// A number or a symbol, which may have a relocation such as `:lo12:` before it.
    fn expression<'t>(&self, text: &'t str) -> Option<(Expression, &'t str)> {
        let unsigned = text.strip_prefix(['-', '+']).unwrap_or(text);
        let rest = unsigned.trim_start_matches(|own: char| own.is_ascii_alphanumeric() || "_.$:@".contains(own));
        let word = &unsigned[..unsigned.len() - rest.len()];
        if word.is_empty() || self.function.machine.registers.named(word).is_some() {
            return None;
        }
        let magnitude = word.strip_prefix("0x").map_or_else(|| word.parse(), |digits| u64::from_str_radix(digits, 16));
        // An assembler takes a leading zero for octal.
        let is_plain = !word.starts_with('0') || word == "0" || word.starts_with("0x");
        let magnitude = magnitude.ok().filter(|_| is_plain).map(u64::cast_signed);
        let value = magnitude.map(|magnitude| if text.starts_with('-') { magnitude.wrapping_neg() } else { magnitude });
        Some((Expression { text: text[..text.len() - rest.len()].to_owned(), value }, rest))
    }

    fn number(&self, part: &Part, class: RegClassId) -> Option<usize> {
        let register = Register { first: RegUnit(part.lane.into()), lanes: part.lanes };
        if part.value == MACHINE { self.function.machine[class].position(register) } else { Some(HOLES) }
    }

    fn numbered(&self, number: usize, class: RegClassId) -> Option<Part> {
        self.function.machine[class].member(number).map(real)
    }
}
