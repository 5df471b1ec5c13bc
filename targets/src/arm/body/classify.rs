//! Decodes a routine's instructions, and finds out what each does to control flow.

use std::collections::VecDeque;

use pipewright::code::{Flow, Inst, Role, Space};
use pipewright_mdl::{FieldKind, RegSet};

use super::{Bailout, Control, Op, Text};
use crate::arm::condition::Condition;
use crate::arm::decode::{self, Lexicon, Spelling};
use crate::arm::registers::{self, Arm, PC, SP, meet};
use crate::arm::source::{Item, ItemId, Kind, Mode, Routine, Source, ids, mentions, word};

pub(super) struct Instructions {
    /// A branch to a label is a [`Control::TailCall`] so far.
    pub ops: Vec<Op>,
    pub mode: Mode,
    pub has_it: bool,
}

pub(super) fn instructions(arm: &Arm<'_>, source: &Source<'_>, routine: &Routine) -> Result<Instructions, Bailout> {
    let mut found = Instructions { ops: Vec::new(), mode: source[routine.code.start].mode, has_it: false };
    let mut it_block = VecDeque::new();
    for at in ids(routine.code.clone()) {
        let item = &source[at];
        let bailout = |reason: &str| Err(Bailout::new(item.line, reason));
        match (item.kind, item.mode.doubt) {
            (Kind::Opaque(opacity), _) if opacity.can_be_expanded() => {
                return Err(Bailout::unexpanded(item.line, opacity.reason()));
            }
            (Kind::Opaque(opacity), _) => return bailout(opacity.reason()),
            (Kind::Instruction, None) => {}
            (Kind::Instruction, Some(line)) => {
                return Err(Bailout::unexpanded(line as usize, "this line may change what its instructions mean"));
            }
            _ => continue,
        }
        if item.mode.is_thumb != found.mode.is_thumb {
            return bailout("it changes between ARM state and Thumb");
        } else if item.mode.is_thumb && !item.mode.is_unified {
            return bailout("it is Thumb in divided syntax, which does not say what sets the flags");
        } else if let Some(conditions) = it(item).filter(|_| it_block.is_empty()) {
            (it_block, found.has_it) = (conditions, true);
            continue;
        }
        let (lexicon, wanted) = (Lexicon { arm, symbols: &source.symbols, at }, it_block.pop_front());
        let op = match decode::decode(&lexicon, item.name, item.operands) {
            Some((inst, spelling)) => known(&lexicon, source, inst, spelling),
            None => unknown(&lexicon, item, wanted),
        };
        match op {
            Ok(op) if wanted.is_none() || wanted == op.condition() => found.ops.push(op),
            Ok(_) => return bailout("a condition does not match its `it`"),
            Err(reason) => return bailout(reason),
        }
    }
    Ok(found)
}

/// The conditions of the instructions that `item` governs, if it is an `it`.
fn it(item: &Item<'_>) -> Option<VecDeque<Condition>> {
    let mask = decode::is_it(item.name).then(|| &item.name[1..])?;
    let first = Condition::read(&item.operands.to_ascii_lowercase())??;
    Some(mask.chars().map(|letter| if letter.eq_ignore_ascii_case(&'t') { first } else { first.opposite() }).collect())
}

fn unknown(lexicon: &Lexicon<'_>, item: &Item<'_>, condition: Option<Condition>) -> Result<Op, &'static str> {
    let arm = lexicon.arm;
    if item.starts("fmxr") || item.starts("vmsr") {
        return Err("it changes the floating-point mode, which can turn on short vectors");
    } else if mentions(item.operands).any(|(name, _)| name == "." || lexicon.named(name) == Some(arm.r(PC))) {
        return Err("an unknown instruction depends on its own address, or may jump");
    }
    let mut op = Op::opaque(arm, lexicon.at, Text::Verbatim, Control::Unknown);
    if let Some(condition) = condition {
        op.inst = decode::guarded(arm, op.inst, condition);
    }
    Ok(op)
}

fn known(
    lexicon: &Lexicon<'_>,
    source: &Source<'_>,
    mut inst: Inst,
    mut spelling: Spelling,
) -> Result<Op, &'static str> {
    let (arm, at) = (lexicon.arm, lexicon.at);
    let pc = arm.cores([PC]);
    if is_unpredictable(arm, &inst) {
        return Err("an instruction has one register in two roles, which ARM makes unpredictable");
    }
    let mut is_local = false;
    for expression in decode::expressions(&inst).filter(|expression| expression.value.is_none()) {
        for (name, _) in mentions(&expression.text) {
            let is_local_name = source.symbols.is_local(name);
            if name == "." || is_local_name && source.symbols.label(name, at).is_none() {
                return Err("an operand depends on where its instruction is");
            }
            is_local |= is_local_name;
        }
    }
    let control = super::control::of(lexicon, &inst, &spelling)?;
    let reads_pc = inst.inputs().any(|operand| operand.role != Role::Merge && meet(registers::units(operand.part), pc));
    let label = reads_pc.then(|| own_label(source, at, &inst)).flatten();
    if reads_pc && label.is_none() && control != Control::Computed {
        return Err("it uses pc with no label to say where");
    } else if label.is_some_and(|label| source[label].is_numeric_label()) {
        inst.flow = Flow::Barrier;
    }
    let is_constant =
        decode::has_tag(arm, &inst, "hint") || decode::has_tag(arm, &inst, "literal") && is_in_pool(source, at, &inst);
    if let Some(access) = inst.memory.as_mut().filter(|_| is_constant) {
        access.space = Space::Constant;
    }
    let is_rigid = is_rigid(arm, &inst, &spelling, source[at].mode.is_thumb);
    // With other registers a short encoding may do. A branch may be wide to fill its place in a table.
    if control == Control::Continue && inst.flow == Flow::Continue && spelling.suffixes == ".w" {
        spelling.suffixes.clear();
    }
    let mut op = Op::new(at, inst, Text::Spelled(spelling), control);
    // An instruction with fixed registers is never repeated elsewhere.
    op.is_pinned |= is_rigid || is_local;
    op.label = label;
    Ok(op)
}

/// Whether `inst` asks more of its registers than a class can say, so that it has to keep them.
fn is_rigid(arm: &Arm<'_>, inst: &Inst, spelling: &Spelling, is_thumb: bool) -> bool {
    let fields = decode::form(arm, inst).map_or(&[][..], |form| &form.fields);
    // A list of core registers is moved in the order of their numbers, and an unwinder is told what a push holds.
    let is_list = fields.iter().any(|field| match field.kind {
        FieldKind::List { class, .. } => meet(arm.machine[class].starts, arm.cores(0..=PC)),
        FieldKind::Implied(register, _) => register == arm.r(SP),
        _ => false,
    });
    let read = super::union(decode::read(inst));
    if is_thumb {
        let adds_to_sp = inst.memory.is_none() && decode::read(inst).count() > 1 && meet(read, arm.cores([SP]));
        is_list || adds_to_sp || meet(read, arm.cores([PC])) || spelling.operation == "muls"
    } else {
        // A doubleword is an even register and the next one.
        let cores = decode::data(inst).filter(|operand| inst.memory.is_some() && arm.core_of(operand.part).is_some());
        let is_exclusive_pair =
            decode::has_tag(arm, inst, "exclusive") && (inst.outputs().count() > 1 || decode::read(inst).count() > 2);
        is_list || cores.count() > 1 || is_exclusive_pair
    }
}

/// Whether two results share a register, or an [early](decode::is_early) one shares a register with an input.
fn is_unpredictable(arm: &Arm<'_>, inst: &Inst) -> bool {
    let mut taken = if decode::is_early(arm, inst) { super::union(decode::read(inst)) } else { RegSet::EMPTY };
    let mut results = inst.operands.iter().filter(|operand| operand.role.writes());
    results.any(|result| {
        let (before, own) = (taken, registers::units(result.part));
        taken |= own;
        meet(before, own)
    })
}

/// The label at the instruction, if the pc that it reads is only added to a register, as in position-independent code.
fn own_label(source: &Source<'_>, at: ItemId, inst: &Inst) -> Option<ItemId> {
    let before = ids(ItemId::new(0)..at).rev();
    let mut labels = before.take_while(|&id| matches!(source[id].kind, Kind::Label | Kind::Blank | Kind::Location));
    let is_used = |&id: &ItemId| source.symbols.uses(id).iter().any(|used| used.offset != 0);
    let adds_register = decode::read(inst).count() == 2;
    labels.find(|id| is_used(id) && !source.symbols.is_entry(source[*id].name)).filter(|_| adds_register)
}

/// Whether the literal that `inst` reads can be taken for constant: nothing but such loads refers to it.
fn is_in_pool(source: &Source<'_>, at: ItemId, inst: &Inst) -> bool {
    let is_load = |item: &Item<'_>| (item.starts("ldr") || item.starts("vldr")) && !item.operands.contains('=');
    let name = decode::expressions(inst).next().map_or("", |expression| word(&expression.text).0);
    let is_only_loaded = |label| {
        !source.symbols.is_exported(name) && source.symbols.uses(label).iter().all(|used| is_load(&source[used.item]))
    };
    source[at].operands.contains('=') || source.symbols.label(name, at).is_some_and(is_only_loaded)
}
