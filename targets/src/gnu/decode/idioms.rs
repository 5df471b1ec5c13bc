//! Makes the instructions that the source does not have: the description's idioms, and accesses at another offset.

use pipewright::code::{Inst, Operand, Part, Role};
use pipewright_mdl::{AsmIdiom, Register, Task};

use super::{assemble, data, guarded_like, mnemonic};
use crate::gnu::registers::{self, Core};
use crate::instruction;

/// Stands for the base of an address while its instruction is printed. No source has it.
const BASE: &str = "\u{1}";

/// `idiom` with `words` in its holes.
pub(crate) fn spelled(core: &Core<'_>, idiom: &AsmIdiom, words: &[&str]) -> Option<Inst> {
    let (mnemonic, operands) = idiom.spell(words);
    assemble(core, mnemonic, &operands)
}

/// `idiom` with `parts` in the holes for registers, and `number` in any other.
///
/// It is read with registers that are free for any use, and then given the parts in their place.
pub(crate) fn idiom(core: &Core<'_>, idiom: &AsmIdiom, parts: &[Part], number: i64) -> Option<Inst> {
    let (machine, general) = (core.machine, core.banks[0].class);
    let mut taken: Vec<Register> = Vec::new();
    let mut words: Vec<String> = Vec::new();
    for &hole in idiom.task.holes() {
        if matches!(hole, "offset" | "number") {
            words.push(number.to_string());
            continue;
        }
        let class = idiom.class.filter(|_| hole != "base").unwrap_or(general);
        let is_free = |own: &Register| !machine.registers.reserved.contains(own.first) && !taken.contains(own);
        let register = (0..).map_while(|position| machine[class].member(position)).find(is_free)?;
        words.push(machine.registers.name_in(register, class)?.to_owned());
        taken.push(register);
    }
    let mut inst = spelled(core, idiom, &words.iter().map(String::as_str).collect::<Vec<_>>())?;
    for operand in &mut inst.operands {
        let position = taken.iter().position(|&register| registers::part(register) == operand.part)?;
        operand.part = *parts.get(position)?;
    }
    Some(inst)
}

/// `access`, which is `original` with other registers, with its address as `base + offset` and no update.
///
/// The address is spelled as that of a reload is, after the same mnemonic and the same data.
pub(crate) fn readdressed(core: &Core<'_>, original: &Inst, access: &Inst, base: Part, offset: i64) -> Option<Inst> {
    let (machine, memory) = (core.machine, original.memory.as_ref()?);
    let (position, _) = memory.address.as_ref()?.as_sum(machine.word_bits)?.as_offset()?;
    let name = |&own: &u8| {
        let operand = original.operands[usize::from(own)];
        let register = registers::register(operand.part);
        // A symbolic register has no name of its own, so any of its class stands in.
        let class = operand.class.unwrap_or_else(|| core.class_of(register));
        let stand_in = || machine.registers.name_in(machine[class].member(1 + usize::from(own))?, class);
        let name = machine.registers.name_in(register, class).or_else(stand_in).unwrap_or_default();
        (if own == position { BASE } else { name }).to_owned()
    };
    let printed = machine.print(instruction::statement(original)?, 0, name);
    let (moved, _) = printed.split_once(BASE)?.0.rsplit_once(", ")?;
    let (_, spelled) = core.idioms(Task::Reload).next()?.spell(&["", core.name(core.abi.stack), &offset.to_string()]);
    let mut inst = assemble(core, mnemonic(core, original)?, &[moved, &spelled].concat())?;

    let (own, _) = inst.memory.as_ref()?.address.as_ref()?.as_sum(machine.word_bits)?.as_offset()?;
    let is_same = inst.results.is_empty() && inst.memory.as_ref()?.bytes == memory.bytes;
    let mut old = data(access);
    for (operand, position) in inst.operands.iter_mut().zip(0..) {
        let like = if position == own { Operand::new(base, Role::Read) } else { *old.next()? };
        (operand.part, operand.role, operand.is_joined) = (like.part, like.role, like.is_joined);
    }
    inst.memory.as_mut()?.space = access.memory.as_ref()?.space;
    let roles: Vec<Role> = inst.operands.iter().map(|operand| operand.role).collect();
    let mut inst = guarded_like(inst, access);
    inst.operands.iter_mut().zip(roles).for_each(|(operand, role)| operand.role = role);
    (is_same && old.next().is_none()).then_some(inst)
}
