//! From the text of one instruction to an [`Inst`] on the machine's own registers.

mod legacy;
mod lexicon;
mod operands;
mod spelling;

pub(super) use lexicon::Lexicon;
use pipewright::code::{Inst, Operand, Part, Role};
use pipewright_mdl::{Argument, Expression, Form, Statement};
pub(super) use spelling::Spelling;

use super::condition::Condition;
use super::registers::{self, Arm};
use super::source::{ItemId, Symbols};
use crate::instruction;

/// The instruction that `mnemonic` and `operands` spell, if the machine has it.
pub(super) fn decode(lexicon: &Lexicon<'_>, mnemonic: &str, operands: &str) -> Option<(Inst, Spelling)> {
    if let Some((mnemonic, operands)) = legacy::spelled_out(mnemonic, operands) {
        return decode(lexicon, &mnemonic, &operands);
    }
    let machine = lexicon.arm.machine;
    Spelling::readings(mnemonic).find_map(|(spelling, condition)| {
        let names = spelling.mnemonics(machine, condition.is_some());
        let read = |text: &str| names.iter().find_map(|name| machine.read(name, text, lexicon).into_iter().next());
        let rewritten = || operands::rewritings(lexicon, &spelling.operation, operands);
        // These would be read as they stand, but wrongly or with another timing.
        let is_plain = !operands.contains("asl");
        let statement = names.first().and_then(|_| {
            is_plain.then(|| read(operands)).flatten().or_else(|| rewritten().iter().find_map(|text| read(text)))
        })?;
        Some((build(lexicon.arm, statement, condition)?, spelling))
    })
}

fn build(arm: &Arm<'_>, statement: Statement<Part>, condition: Option<Condition>) -> Option<Inst> {
    let mut inst = instruction::build(arm.machine, &[statement], registers::part)?;
    // The encoding of a vector list holds only its first register.
    for position in 1..inst.operands.len() {
        let (before, own) = (inst.operands[position - 1], &mut inst.operands[position]);
        own.is_joined = own.port == before.port && arm.vector_lane(registers::first(own.part)).is_some();
    }
    Some(match condition {
        Some(condition) => guarded(arm, inst, condition),
        None => inst,
    })
}

/// Whether `mnemonic` is `it`, `itt`, `ite` or the like.
pub(super) fn is_it(mnemonic: &str) -> bool {
    let is_mask = |mask: &str| mask.len() < 4 && mask.chars().all(|letter| "teTE".contains(letter));
    mnemonic.split_at_checked(2).is_some_and(|(it, mask)| it.eq_ignore_ascii_case("it") && is_mask(mask))
}

/// `inst` under `condition`.
pub(super) fn guarded(arm: &Arm<'_>, inst: Inst, condition: Condition) -> Inst {
    let mut inst = inst.guarded(condition.guard());
    let flags = condition.flags().iter().map(|&flag| registers::part(arm.nz_c_v[flag]));
    inst.operands.extend(flags.map(|flag| Operand::new(flag, Role::Guard)));
    inst
}

/// The instruction that `text` spells, with `parts` in place of its first operands. The text names no symbol.
pub(super) fn assemble(arm: &Arm<'_>, text: &str, parts: &[Part]) -> Option<Inst> {
    let lexicon = Lexicon { arm, symbols: &Symbols::default(), at: ItemId::new(0) };
    let (mnemonic, operands) = text.split_once(' ').unwrap_or((text, ""));
    let (mut inst, _) = decode(&lexicon, mnemonic, operands)?;
    inst.operands.iter_mut().zip(parts).for_each(|(operand, &part)| operand.part = part);
    Some(inst)
}

/// The form of `inst`, unless it is only there for the scheduler.
pub(super) fn form<'m>(arm: &Arm<'m>, inst: &Inst) -> Option<&'m Form> {
    instruction::statement(inst).map(|statement| &arm.machine[statement.form])
}

/// Whether the results of `inst` may not share a register with its inputs, as the status of an exclusive store may not.
pub(super) fn is_early(arm: &Arm<'_>, inst: &Inst) -> bool {
    has_tag(arm, inst, "exclusive") && read(inst).count() > 1
}

/// The operands that `inst` computes with and leaves unchanged.
pub(super) fn read(inst: &Inst) -> impl Iterator<Item = &Operand> + Clone {
    inst.operands.iter().filter(|operand| operand.role == Role::Read)
}

/// The operands of `inst` other than the flags that its condition tests.
pub(super) fn unguarded(inst: &Inst) -> impl Iterator<Item = &Operand> + Clone {
    inst.operands.iter().filter(|operand| operand.role != Role::Guard)
}

pub(super) fn has_tag(arm: &Arm<'_>, inst: &Inst, tag: &str) -> bool {
    form(arm, inst).is_some_and(|form| form.has_tag(tag))
}

/// The numbers and symbolic expressions of `inst`.
pub(super) fn expressions(inst: &Inst) -> impl Iterator<Item = &Expression> {
    let arguments = instruction::statement(inst).into_iter().flat_map(|statement| &statement.arguments);
    arguments
        .filter_map(|argument| if let Argument::Expression(expression) = argument { Some(expression) } else { None })
}

/// The operands that an access moves to or from memory, lowest address first.
pub(super) fn data(inst: &Inst) -> impl Iterator<Item = &Operand> + Clone {
    let address = inst.memory.as_ref().and_then(|access| access.address.as_ref());
    let is_address = move |position: u8| {
        let formulas = inst.results.iter().map(|(_, formula)| formula).chain(address);
        formulas.flat_map(pipewright_mdl::Formula::operands).any(|own| own == position)
    };
    let is_store = inst.memory.as_ref().is_some_and(|access| access.is_store);
    let is_data = move |&(operand, position): &(&Operand, u8)| {
        (if is_store { operand.role == Role::Read } else { operand.role.writes() }) && !is_address(position)
    };
    inst.operands.iter().zip(0..).filter(is_data).map(|(operand, _)| operand)
}
