//! Decodes a routine's instructions, and finds out what each does to control flow.

use std::collections::VecDeque;

use pipewright::code::{Flow, Guard, Inst, Role, Space};
use pipewright_mdl::{FieldKind, RegSet};

use super::{Bailout, Control, Op, Text, union};
use crate::gnu::decode::{self, Lexicon, Spelling};
use crate::gnu::registers::{self, Core, meet};
use crate::gnu::source::{Item, ItemId, Kind, Mode, Routine, Source, ids, mentions, word};

pub(crate) struct Instructions {
    /// A branch to a label is a [`Control::TailCall`] so far.
    pub ops: Vec<Op>,
    pub mode: Mode,
    pub has_prefixes: bool,
}

pub(crate) fn instructions(core: &Core<'_>, source: &Source<'_>, routine: &Routine) -> Result<Instructions, Bailout> {
    let mut found = Instructions { ops: Vec::new(), mode: source[routine.code.start].mode, has_prefixes: false };
    let mut governed = VecDeque::new();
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
        let decoded = decode::decode(core, source, at);
        if let Some(reason) = core.quirks.objection(item, found.mode, decoded.is_some()) {
            return bailout(reason);
        } else if let Some(guards) = core.quirks.prefix(item).filter(|_| governed.is_empty()) {
            (governed, found.has_prefixes) = (guards, true);
            continue;
        }
        let (lexicon, wanted) = (Lexicon { core, symbols: &source.symbols, at }, governed.pop_front());
        let op = match decoded {
            Some((inst, spelling)) => known(&lexicon, source, inst, spelling),
            None => unknown(&lexicon, item, wanted),
        };
        match op {
            Ok(op) if wanted.is_none() || wanted == op.inst.guard => found.ops.push(op),
            Ok(_) => return bailout("a condition does not match its `it`"),
            Err(reason) => return bailout(reason),
        }
    }
    Ok(found)
}

fn unknown(lexicon: &Lexicon<'_>, item: &Item<'_>, guard: Option<Guard>) -> Result<Op, &'static str> {
    let core = lexicon.core;
    let is_counter = |name: &str| lexicon.named(name).is_some_and(|own| core.counter.contains(own.register.first));
    if mentions(item.operands).any(|(name, _)| name == "." || is_counter(name)) {
        return Err("an unknown instruction depends on its own address, or may jump");
    }
    let mut op = Op::opaque(core, lexicon.at, Text::Verbatim, Control::Unknown);
    if let Some(guard) = guard {
        op.inst = core.quirks.guarded(core, op.inst, guard);
    }
    Ok(op)
}

fn known(lexicon: &Lexicon<'_>, source: &Source<'_>, mut inst: Inst, spelling: Spelling) -> Result<Op, &'static str> {
    let (core, at) = (lexicon.core, lexicon.at);
    if is_unpredictable(core, &inst) {
        return Err("an instruction has one register in two roles, which the architecture makes unpredictable");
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
    let reads_pc = meet(union(inst.inputs().filter(|operand| operand.role != Role::Merge)), core.counter);
    let is_positional = reads_pc || decode::has_tag(core, &inst, "positional");
    let label = is_positional.then(|| own_label(core, source, at, &inst)).flatten();
    if is_positional && label.is_none() && control != Control::Computed {
        // With every instruction in its place the distance stays the same, if sizes do.
        if control != Control::Continue || core.quirks.has_several_sizes(core, source[at].mode) {
            return Err("it uses its own address with no label to say where");
        }
        inst.flow = Flow::Barrier;
    } else if label.is_some_and(|label| source[label].is_numeric_label()) {
        inst.flow = Flow::Barrier;
    }
    inst.is_unique = is_positional;
    let is_constant = decode::has_tag(core, &inst, "hint")
        || decode::has_tag(core, &inst, "literal") && is_in_pool(core, source, at, &inst);
    if let Some(access) = inst.memory.as_mut().filter(|_| is_constant) {
        access.space = Space::Constant;
    }
    let is_rigid = is_rigid(core, source, at, &inst) || core.quirks.is_rigid(core, &inst, &spelling, source[at].mode);
    let has_label = decode::expressions(&inst).next().is_some() && inst.memory.is_none();
    let mut op = Op::new(at, inst, Text::Spelled(spelling), control);
    // An instruction with fixed registers is never repeated elsewhere.
    op.is_pinned |= is_rigid || is_local && !matches!(control, Control::TailCall(_));
    op.is_tested = matches!(control, Control::TailCall(_))
        && has_label
        && decode::unguarded(&op.inst).any(|own| own.role.needs_value());
    op.label = label;
    Ok(op)
}

/// Whether `inst` asks more of its registers than a class can say, so that it has to keep them.
fn is_rigid(core: &Core<'_>, source: &Source<'_>, at: ItemId, inst: &Inst) -> bool {
    let fields = decode::form(core, inst).map_or(&[][..], |form| &form.fields);
    // A list of general registers is moved in the order of their numbers.
    let is_tied = fields.iter().any(|field| match field.kind {
        FieldKind::List { class, .. } => meet(core.machine[class].starts, core.general),
        FieldKind::Implied(register, _) => !core.flags.contains(register.first),
        _ => false,
    });
    let wraps = inst.operands.windows(2).any(|pair| {
        pair[0].port == pair[1].port && !pair[1].is_joined && meet(registers::units(pair[1].part), core.vectors)
    });
    // A linker rewrites the instructions that reach a thread's storage, and expects to find one register in them.
    let is_relaxed = ["tlsdesc", "tlsgd", "gottprel"].iter().any(|name| source[at].operands.contains(name));
    is_tied || wraps || is_relaxed
}

/// Whether two results share a register, or an [early](decode::is_early) one shares a register with an input.
fn is_unpredictable(core: &Core<'_>, inst: &Inst) -> bool {
    let mut taken = if decode::is_early(core, inst) { union(decode::read(inst)) } else { RegSet::EMPTY };
    let mut results = inst.operands.iter().filter(|operand| operand.role.writes());
    results.any(|result| {
        let (before, own) = (taken, registers::units(result.part) - core.zero);
        taken |= own;
        meet(before, own)
    })
}

/// The label at `inst` to which its own address is relative: that of `%pcrel_lo(label)`, or that in a literal which is
/// added to pc.
fn own_label(core: &Core<'_>, source: &Source<'_>, at: ItemId, inst: &Inst) -> Option<ItemId> {
    let before = ids(ItemId::new(0)..at).rev();
    let mut labels = before.take_while(|&id| matches!(source[id].kind, Kind::Label | Kind::Blank | Kind::Location));
    let is_linked = decode::has_tag(core, inst, "positional");
    let marks = |item: ItemId, offset: i64| if is_linked { source[item].operands.contains('%') } else { offset != 0 };
    let is_used = |&id: &ItemId| source.symbols.uses(id).iter().any(|used| marks(used.item, used.offset));
    let adds_register = decode::read(inst).count() == 2;
    labels.find(|id| is_used(id) && !source.symbols.is_entry(source[*id].name)).filter(|_| adds_register || is_linked)
}

/// Whether the literal that `inst` reads can be taken for constant: it lies among the code, and nothing but such loads
/// refers to it.
fn is_in_pool(core: &Core<'_>, source: &Source<'_>, at: ItemId, inst: &Inst) -> bool {
    let is_load = |id: ItemId| {
        let loads = |(inst, _): (Inst, Spelling)| inst.memory.is_some_and(|access| !access.is_store);
        source[id].kind == Kind::Instruction
            && !source[id].operands.contains('=')
            && (source[id].name == source[at].name || decode::decode(core, source, id).is_some_and(loads))
    };
    let name = decode::expressions(inst).next().map_or("", |expression| word(&expression.text).0);
    let is_only_loaded = |label: ItemId| {
        source[label].mode.section == source[at].mode.section
            && !source.symbols.is_exported(name)
            && source.symbols.uses(label).iter().all(|used| is_load(used.item))
    };
    let is_store = inst.memory.as_ref().is_none_or(|access| access.is_store);
    !is_store && (source[at].operands.contains('=') || source.symbols.label(name, at).is_some_and(is_only_loaded))
}
