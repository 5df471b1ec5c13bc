//! Cuts a routine into basic blocks.
//!
//! A block starts at each label that code can reach, and at each directive that no instruction may cross. A label
//! that only debug information names starts none.

use index_vec::index_vec;
use rustc_hash::{FxHashMap, FxHashSet};

use super::classify::Instructions;
use super::tables::COMPUTED;
use super::{Bailout, Block, BlockId, Body, Control, Op, Text};
use crate::arm::decode;
use crate::arm::registers::Arm;
use crate::arm::source::{ItemId, Kind, Routine, Source, ids};

/// Functions that come back a second time, with the frame as it then is.
const RETURNS_TWICE: &[&str] = &["setjmp", "sigsetjmp", "savectx", "vfork", "getcontext"];

/// Functions of the C and C++ libraries that never come back. A compiler puts unrelated code after a call of one.
const NEVER_RETURNS: &[&str] =
    &["abort", "exit", "Exit", "assert_fail", "stack_chk_fail", "longjmp", "siglongjmp", "cxa_throw", "cxa_rethrow"];
/// Directives that end a function.
const ENDINGS: &[&str] = &[".size", ".fnend", ".cfi_endproc", ".endfunc"];

pub(super) fn cut(arm: &Arm<'_>, source: &Source<'_>, routine: &Routine, found: Instructions) -> Result<Body, Bailout> {
    let start = routine.items.start;
    let mut body = Body {
        blocks: index_vec![Block { head: start..start, end: start, ops: Vec::new(), is_side_entry: false }],
        slots: Vec::new(),
        caution: None,
        is_called_here: false,
        has_more_results: false,
        runs_on: false,
        is_thumb: found.mode.is_thumb,
        has_it_blocks: found.mode.is_thumb || found.has_it,
    };
    let line = source[routine.code.start].line;
    if routine.entry.is_none() {
        body.distrust(line, "no `.global` or `.type` makes it a function, so its calling convention is unknown");
    } else if found.mode.is_thumb && found.mode.lacks_thumb2 {
        body.distrust(line, "it is Thumb for an architecture without Thumb-2");
    }
    let labels = Labels::of(source, routine, &found.ops, &mut body)?;
    let mut cutter = Cutter {
        arm,
        source,
        body,
        starts: FxHashMap::default(),
        last_target: start,
        is_closed: false,
        is_reached: true,
    };
    let mut ops = found.ops.into_iter().peekable();
    for id in ids(start..routine.code.end) {
        let item = &source[id];
        let is_here = item.mode.section == found.mode.section;
        match item.kind {
            Kind::Instruction => ops.next_if(|op| op.item == id).into_iter().for_each(|op| cutter.push(op)),
            Kind::Label if Some(id) <= labels.last_entry => cutter.fix(id),
            Kind::Label if labels.targets.contains(&id) => cutter.start(id, labels.side_entries.contains(&id)),
            Kind::Label if item.is_numeric_label() && !labels.marks.contains(&id) => cutter.fix(id),
            Kind::Data if is_here && cutter.is_reached => cutter.run_into(id),
            Kind::Unwind => cutter.describe(id),
            Kind::Data | Kind::Directive | Kind::Opaque(_) => cutter.fix(id),
            Kind::Label | Kind::Blank | Kind::Location | Kind::Alias => {}
        }
    }
    let is_open = cutter.is_reached && !cutter.is_closed;
    let described = ids(routine.code.end..routine.items.end).take_while(|&id| source[id].kind == Kind::Unwind);
    described.filter(|_| is_open).for_each(|id| cutter.describe(id));
    // A last call never returns, unless the next function follows with nothing to say that this one is over.
    let mut after = ids(routine.code.end..(routine.items.end + 1).min(source.items.next_idx())).map(|id| &source[id]);
    let is_over = routine.items.end == source.items.next_idx()
        || after.any(|item| item.kind == Kind::Data || ENDINGS.iter().any(|name| item.is(name)));
    if cutter.is_reached && !(is_over && cutter.end_after_call()) {
        let last = routine.code.end - 1;
        cutter.body.runs_on = true;
        cutter.body.distrust(source[last].line, "it runs on past its last instruction");
        cutter.end(last);
    }
    cutter.link(routine)
}

const JUMP_TABLE: &str = "it jumps through a table";

/// What the labels of a routine are for.
struct Labels {
    /// The last of those by which it is called.
    last_entry: Option<ItemId>,
    /// Those that start a block.
    targets: FxHashSet<ItemId>,
    /// The targets that something other than its own branches refers to.
    side_entries: FxHashSet<ItemId>,
    /// Those that travel with an instruction.
    marks: FxHashSet<ItemId>,
}

impl Labels {
    fn of(source: &Source<'_>, routine: &Routine, ops: &[Op], body: &mut Body) -> Result<Self, Bailout> {
        let marks = ops.iter().filter_map(|op| op.label).collect();
        let (targets, side_entries) = Default::default();
        let mut labels = Self { last_entry: None, targets, side_entries, marks };
        let control = |item| ops.binary_search_by_key(&item, |op| op.item).ok().map(|position| ops[position].control);
        let is_indirect = |op: &&Op| op.control == Control::TailCall(None) && op.has_operands();
        let computed = ops.iter().find(|op| op.control == Control::Computed);
        let indirect = computed.or_else(|| ops.iter().find(is_indirect)).map(|jump| source[jump.item].line);
        if let Some(jump) = computed {
            body.distrust(source[jump.item].line, JUMP_TABLE);
        }
        let section = source[routine.code.start].mode.section;
        let mut is_code = false;
        for id in ids(routine.items.start..routine.code.end).rev().filter(|&id| source[id].mode.section == section) {
            let (item, uses) = (&source[id], source.symbols.uses(id));
            is_code = item.kind == Kind::Instruction || is_code && item.kind != Kind::Data;
            if item.kind != Kind::Label {
                continue;
            }
            let is_jump = |item: ItemId| control(item) == Some(Control::TailCall(Some(id)));
            let has_jump = uses.iter().any(|used| is_jump(used.item));
            let mut others = uses.iter().filter(|used| !is_jump(used.item));
            let bailout =
                |item: ItemId, what: &str| Bailout::new(source[item].line, format!("`{}` {what}", source[id].name));
            if labels.marks.contains(&id) {
                if let Some(used) = uses.iter().find(|used| is_branch(source, used.item)) {
                    return Err(bailout(used.item, "is both a branch target and a mark for pc"));
                }
            } else if let Some(used) = uses.iter().find(|used| is_code && used.offset > 1) {
                return Err(bailout(used.item, "is used to reach code at a distance from it"));
            } else if id < routine.code.start
                && (Some(id) <= labels.last_entry.max(routine.entry)
                    || others.clone().next().is_some()
                    || source.symbols.is_entry(item.name))
            {
                labels.last_entry = labels.last_entry.max(Some(id));
                body.is_called_here |= !uses.is_empty();
                // The compiler's helpers have conventions of their own.
                body.has_more_results |=
                    !uses.is_empty() || item.name.starts_with("__aeabi_") || item.name.starts_with("__gnu_");
            } else if let Some(used) = others.clone().next().filter(|_| is_code) {
                let takes = |item: ItemId| source[item].kind != Kind::Data && !is_branch(source, item);
                if let Some(used) = others.find(|used| takes(used.item)) {
                    return Err(bailout(used.item, "is in its code, and has its address taken"));
                } else if let Some(line) = indirect.filter(|_| source[used.item].kind == Kind::Data) {
                    body.distrust(line, JUMP_TABLE);
                }
                let Bailout { line, reason, .. } =
                    bailout(used.item, "is another way into it, perhaps with a private calling convention");
                body.distrust(line, reason);
                labels.targets.insert(id);
                labels.side_entries.insert(id);
            } else if has_jump {
                labels.targets.insert(id);
            }
        }
        // A table that does not follow its jump shows only by the labels that it names.
        let has_table = labels
            .side_entries
            .iter()
            .flat_map(|&label| source.symbols.uses(label))
            .any(|used| source[used.item].kind == Kind::Data);
        match ops.iter().find(|op| op.control == Control::Computed && !op.holds_next && !has_table) {
            Some(jump) => Err(Bailout::new(source[jump.item].line, COMPUTED)),
            None => Ok(labels),
        }
    }
}

/// Whether the statement that refers to a label is a branch or a call.
fn is_branch(source: &Source<'_>, item: ItemId) -> bool {
    source[item].kind == Kind::Instruction && (source[item].starts("b") || source[item].starts("cb"))
}

struct Cutter<'a> {
    arm: &'a Arm<'a>,
    source: &'a Source<'a>,
    body: Body,
    /// The block that each target starts.
    starts: FxHashMap<ItemId, BlockId>,
    last_target: ItemId,
    /// Whether the last block can take no more instructions.
    is_closed: bool,
    /// Whether control can come to this point.
    is_reached: bool,
}

impl Cutter<'_> {
    fn last(&mut self) -> &mut Block {
        let last = self.body.blocks.last_idx();
        &mut self.body.blocks[last]
    }

    fn last_op(&self) -> Option<&Op> {
        self.body.blocks.iter().rev().find_map(|block| block.ops.last())
    }

    fn open(&mut self) {
        let at = self.last().end;
        self.body.blocks.push(Block { head: at..at, end: at, ops: Vec::new(), is_side_entry: false });
        self.is_closed = false;
    }

    /// Keeps the item at `id`, and all that came since the last instruction, in its place.
    fn fix(&mut self, id: ItemId) {
        if !self.last().ops.is_empty() {
            self.open();
        }
        (self.last().head.end, self.last().end) = (id + 1, id + 1);
    }

    fn start(&mut self, label: ItemId, is_side_entry: bool) {
        if self.body.blocks.len() == 1 {
            self.open();
        }
        let is_final = |op: &Op| {
            op.control == Control::Call(None) && NEVER_RETURNS.contains(&callee(self.source[op.item].operands))
        };
        if self.last_op().is_some_and(is_final) {
            self.end_after_call();
        }
        self.fix(label);
        self.last().is_side_entry |= is_side_entry;
        self.starts.insert(label, self.body.blocks.last_idx());
        (self.last_target, self.is_reached) = (label, true);
    }

    fn push(&mut self, op: Op) {
        let (item, is_unknown) = (&self.source[op.item], op.control == Control::Unknown);
        if self.is_closed || is_unknown && !self.last().ops.is_empty() {
            self.open();
        }
        if is_unknown {
            // Its text may use an alias, so nothing changes places with it.
            self.last().head.end = op.item;
            self.body.distrust(item.line, super::unknown(item));
        } else if matches!(op.control, Control::Call(_)) && RETURNS_TWICE.contains(&callee(item.operands)) {
            self.body.distrust(item.line, "it calls a function that returns twice");
        }
        (self.is_closed, self.is_reached) = (is_unknown || op.is_terminator(), op.falls_through());
        self.last().end = op.item + 1;
        self.last().ops.push(op);
    }

    /// Data that control comes to is an instruction, unless a call that never returns is before it.
    fn run_into(&mut self, data: ItemId) {
        if self.end_after_call() {
            self.fix(data);
        } else {
            self.push(Op::opaque(self.arm, data, Text::Verbatim, Control::Unknown));
        }
    }

    fn end_after_call(&mut self) -> bool {
        let is_call = |op: &&Op| matches!(op.control, Control::Call(_)) && op.inst.guard.is_none();
        let call = self.last_op().filter(is_call).map(|op| op.item);
        call.filter(|&call| self.last_target <= call).map(|call| self.end(call)).is_some()
    }

    fn end(&mut self, item: ItemId) {
        self.open();
        let end = Op::opaque(self.arm, item, Text::Silent, Control::End);
        self.last().ops.push(end);
        (self.is_closed, self.is_reached) = (true, false);
    }

    /// An unwind directive straight after an instruction says what that one has done.
    fn describe(&mut self, id: ItemId) {
        let (source, end) = (self.source, self.last().end);
        let is_next = ids(end..id).all(|between| matches!(source[between].kind, Kind::Blank | Kind::Label));
        match self.last().ops.last_mut().filter(|op| is_next && !op.is_terminator()) {
            Some(op) => {
                op.is_described = true;
                self.last().end = id + 1;
            }
            None => self.fix(id),
        }
    }

    /// Points the branches at their blocks, and makes a side entry of each block that none leads to.
    fn link(self, routine: &Routine) -> Result<Body, Bailout> {
        let Self { source, mut body, starts, .. } = self;
        for op in body.blocks.iter_mut().filter_map(|block| block.ops.last_mut()) {
            let Control::TailCall(label) = op.control else { continue };
            if let Some(&target) = label.and_then(|label| starts.get(&label)) {
                (op.control, op.is_pinned) = (Control::Jump(target), false);
            } else if op.has_operands() && decode::expressions(&op.inst).next().is_some() && op.inst.memory.is_none() {
                return Err(Bailout::new(source[op.item].line, "a short branch leaves it"));
            }
        }
        let mut is_reached = index_vec![false; body.blocks.len()];
        reach(&body, Body::ENTRY, &mut is_reached);
        for id in body.blocks.indices() {
            if !is_reached[id] {
                let first = body.blocks[id].ops.first().map_or(routine.code.start, |op| op.item);
                body.distrust(source[first].line, "no branch leads to this instruction");
                body.blocks[id].is_side_entry = true;
                reach(&body, id, &mut is_reached);
            }
        }
        Ok(body)
    }
}

fn reach(body: &Body, first: BlockId, is_reached: &mut index_vec::IndexVec<BlockId, bool>) {
    let mut pending = vec![first];
    while let Some(id) = pending.pop() {
        if !std::mem::replace(&mut is_reached[id], true) {
            pending.extend(body.successors(id));
        }
    }
}

/// The function that a call names, without the underscores that a C library puts before it.
fn callee(operands: &str) -> &str {
    crate::arm::source::word(operands).0.trim_start_matches('_')
}
