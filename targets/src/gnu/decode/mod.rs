//! From the text of one instruction to an [`Inst`] on the machine's own registers.

mod idioms;
mod lexicon;

pub(crate) use idioms::{idiom, readdressed, spelled};
pub(crate) use lexicon::Lexicon;
use pipewright::code::{Inst, Operand, Part, Role};
use pipewright_mdl::{Argument, Expression, Form, Statement};

use super::registers::{self, Core, meet};
use super::source::{ItemId, Source, Symbols};
use crate::instruction;

/// A mnemonic without its condition, in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Spelling {
    /// Such as `adds` or `vmla`.
    pub operation: String,
    /// What follows the condition, in a family that has one there: `.w` or `.s16`.
    pub suffixes: String,
}

/// The instruction at `at`, if the machine has it.
pub(crate) fn decode(core: &Core<'_>, source: &Source<'_>, at: ItemId) -> Option<(Inst, Spelling)> {
    core.quirks.decode(&Lexicon { core, symbols: &source.symbols, at }, source[at].name, source[at].operands)
}

/// The instruction that `statement` is.
pub(crate) fn build(core: &Core<'_>, statement: Statement<Part>) -> Option<Inst> {
    let mut inst = instruction::build(core.machine, &[statement], registers::part)?;
    // The encoding of a vector list holds only its first register.
    for position in 1..inst.operands.len() {
        let (before, own) = (inst.operands[position - 1], &mut inst.operands[position]);
        own.is_joined = own.port == before.port
            && own.part.lane > before.part.lane
            && meet(registers::units(own.part), core.vectors);
    }
    // The zero register keeps nothing.
    let operands = &inst.operands;
    inst.results.retain(|&(position, _)| !meet(registers::units(operands[usize::from(position)].part), core.zero));
    Some(inst)
}

/// `inst` under the guard of `like`.
pub(crate) fn guarded_like(mut inst: Inst, like: &Inst) -> Inst {
    let Some(guard) = like.guard else { return inst };
    inst = inst.guarded(guard);
    inst.operands.extend(like.operands.iter().copied().filter(|operand| operand.role == Role::Guard));
    inst
}

/// The instruction that `mnemonic` and `operands` spell. They name no symbol of the file.
pub(crate) fn assemble(core: &Core<'_>, mnemonic: &str, operands: &str) -> Option<Inst> {
    let lexicon = Lexicon { core, symbols: &Symbols::default(), at: ItemId::new(0) };
    core.quirks.decode(&lexicon, mnemonic, operands).map(|(inst, _)| inst)
}

/// The description's mnemonic for `inst`.
pub(crate) fn mnemonic<'m>(core: &Core<'m>, inst: &Inst) -> Option<&'m str> {
    instruction::statement(inst).map(|statement| &*core.machine.isa.mnemonics[usize::from(statement.mnemonic)].name)
}

/// The bytes of the register that `operand` shows.
pub(crate) fn bytes(core: &Core<'_>, operand: &Operand) -> i32 {
    let whole = || core.bank_of(registers::first(operand.part)).map_or(0, |bank| bank.unit_bytes);
    let narrow = operand.class.and_then(|class| core.machine[class].low_bits);
    narrow.map_or_else(|| i32::from(whole()) * i32::from(operand.part.lanes), |bits| i32::from(bits / 8))
}

/// The form of `inst`, unless it is only there for the scheduler.
pub(crate) fn form<'m>(core: &Core<'m>, inst: &Inst) -> Option<&'m Form> {
    instruction::statement(inst).map(|statement| &core.machine[statement.form])
}

/// Whether the results of `inst` may not share a register with its inputs, as the status of an exclusive store may not.
pub(crate) fn is_early(core: &Core<'_>, inst: &Inst) -> bool {
    // A description that is older than `early` says so only with the tag.
    let is_exclusive_store = has_tag(core, inst, "exclusive") && read(inst).count() > 1 && core.abi.counter.is_some();
    form(core, inst).is_some_and(|form| form.early.is_some()) || is_exclusive_store
}

/// The operands that `inst` computes with and leaves unchanged.
pub(crate) fn read(inst: &Inst) -> impl Iterator<Item = &Operand> + Clone {
    inst.operands.iter().filter(|operand| operand.role == Role::Read)
}

/// The operands of `inst` other than the flags that its condition tests.
pub(crate) fn unguarded(inst: &Inst) -> impl Iterator<Item = &Operand> + Clone {
    inst.operands.iter().filter(|operand| operand.role != Role::Guard)
}

pub(crate) fn has_tag(core: &Core<'_>, inst: &Inst, tag: &str) -> bool {
    form(core, inst).is_some_and(|form| form.has_tag(tag))
}

/// Whether `inst` only moves the bytes of its [`data`], unchanged, and at most steps its base by a known amount.
pub(crate) fn is_verbatim(core: &Core<'_>, inst: &Inst) -> bool {
    let Some(access) = inst.memory.as_ref().filter(|_| has_tag(core, inst, "verbatim")) else { return false };
    let has_unknown_step =
        |(position, operand): (usize, &Operand)| operand.role == Role::Modify && inst.result(position).is_none();
    data(inst).map(|operand| bytes(core, operand)).sum::<i32>() == access.bytes.into()
        && !inst.operands.iter().enumerate().any(has_unknown_step)
}

/// The numbers and symbolic expressions of `inst`.
pub(crate) fn expressions(inst: &Inst) -> impl Iterator<Item = &Expression> {
    let arguments = instruction::statement(inst).into_iter().flat_map(|statement| &statement.arguments);
    arguments
        .filter_map(|argument| if let Argument::Expression(expression) = argument { Some(expression) } else { None })
}

/// The operands that an access moves to or from memory, lowest address first.
pub(crate) fn data(inst: &Inst) -> impl Iterator<Item = &Operand> + Clone {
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
