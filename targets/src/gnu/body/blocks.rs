//! Cuts a routine into basic blocks.
//!
//! A block starts at each label that code can reach, and at each directive that no instruction may cross. A label
//! that only debug information names starts none.

use index_vec::index_vec;
use pipewright_mdl::RegSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::classify::Instructions;
use super::fixups::may_be_case;
use super::{Bailout, Block, BlockId, Body, COMPUTED, Control, Op, Text};
use crate::gnu::decode;
use crate::gnu::registers::{Core, meet, only};
use crate::gnu::source::{ItemId, Kind, Routine, Source, ids};

/// Functions that come back a second time, with the frame as it then is.
const RETURNS_TWICE: &[&str] = &["setjmp", "sigsetjmp", "savectx", "vfork", "getcontext"];

/// Functions of the C and C++ libraries that never come back. A compiler puts unrelated code after a call of one.
const NEVER_RETURNS: &[&str] =
    &["abort", "exit", "Exit", "assert_fail", "stack_chk_fail", "longjmp", "siglongjmp", "cxa_throw", "cxa_rethrow"];
/// Directives that end a function.
const ENDINGS: &[&str] = &[".size", ".fnend", ".cfi_endproc", ".endfunc"];

pub(crate) fn cut(
    core: &Core<'_>,
    source: &Source<'_>,
    routine: &Routine,
    found: Instructions,
) -> Result<Body, Bailout> {
    let start = routine.items.start;
    let mut body = Body {
        blocks: index_vec![empty_block(start)],
        slots: Vec::new(),
        caution: None,
        is_called_here: false,
        has_more_results: false,
        runs_on: false,
        // Without `.global` or `.type`, nothing says that it is a function.
        is_private: routine.entry.is_none(),
        is_positional: false,
        cases: Vec::new(),
        mode: found.mode,
        has_prefixes: found.has_prefixes,
    };
    body.caution = positional(source, &found.ops)?;
    body.is_positional = body.caution.is_some();
    if let Some(reason) = core.quirks.caution(found.mode) {
        body.distrust(source[routine.code.start].line, reason);
    }
    let labels = Labels::of(core, source, routine, &found.ops, &mut body)?;
    let mut cutter = Cutter {
        core,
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
        (cutter.body.runs_on, cutter.body.is_private) = (true, true);
        cutter.end(last);
    }
    cutter.link(&labels)
}

fn empty_block(at: ItemId) -> Block {
    Block { head: at..at, end: at, ops: Vec::new(), is_side_entry: false, live_in: RegSet::EMPTY, trips: None }
}

/// Why the routine has to keep its size, if it works out an address from that of an instruction with no label.
///
/// # Errors
///
/// If it may jump to that address.
fn positional(source: &Source<'_>, ops: &[Op]) -> Result<Option<Bailout>, Bailout> {
    let is_unmarked = |op: &&Op| op.inst.is_unique && op.label.is_none() && op.control == Control::Continue;
    let Some(op) = ops.iter().find(is_unmarked) else { return Ok(None) };
    let bailout = Bailout::new(source[op.item].line, "it uses its own address with no label to say where");
    let is_indirect_call = |op: &Op| op.control == Control::Call(None) && decode::read(&op.inst).next().is_some();
    if ops.iter().any(|op| op.is_indirect_jump() || is_indirect_call(op)) { Err(bailout) } else { Ok(Some(bailout)) }
}

/// What the labels of a routine are for.
struct Labels {
    /// The last of those by which it is called.
    last_entry: Option<ItemId>,
    /// Those that start a block.
    targets: FxHashSet<ItemId>,
    /// The targets that something other than its own branches refers to.
    side_entries: FxHashSet<ItemId>,
    /// The side entries that only its own jump tables name.
    cases: FxHashSet<ItemId>,
    /// Those that travel with an instruction.
    marks: FxHashSet<ItemId>,
}

impl Labels {
    fn of(
        core: &Core<'_>,
        source: &Source<'_>,
        routine: &Routine,
        ops: &[Op],
        body: &mut Body,
    ) -> Result<Self, Bailout> {
        let marks = ops.iter().filter_map(|op| op.label).collect();
        let (targets, side_entries, cases) = Default::default();
        let mut labels = Self { last_entry: None, targets, side_entries, cases, marks };
        let control = |item| ops.binary_search_by_key(&item, |op| op.item).ok().map(|position| ops[position].control);
        let has_indirect_jump = ops.iter().any(Op::is_indirect_jump);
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
                if let Some(used) = uses.iter().find(|used| is_branch(core, source, used.item)) {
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
                body.has_more_results |= !uses.is_empty() || core.quirks.is_helper(item.name);
            } else if others.clone().next().is_some() && is_code {
                // A table may count from one of the labels that it names, whose address the code then takes.
                let is_case = has_indirect_jump && uses.iter().any(|used| may_be_case(source, used.item, id));
                let takes = |item: ItemId| source[item].kind != Kind::Data && !is_branch(core, source, item);
                if let Some(used) = others.clone().find(|used| !is_case && takes(used.item)) {
                    return Err(bailout(used.item, "is in its code, and has its address taken"));
                }
                let is_own =
                    |item: ItemId| may_be_case(source, item, id) || routine.code.contains(&item) && takes(item);
                if is_case {
                    labels.cases.insert(id);
                }
                body.is_private |= !is_case || !others.all(|used| is_own(used.item));
                labels.targets.insert(id);
                labels.side_entries.insert(id);
            } else if is_code && id > routine.code.start && source.symbols.is_entry(item.name) {
                body.is_private = true;
                labels.targets.insert(id);
                labels.side_entries.insert(id);
            } else if has_jump {
                labels.targets.insert(id);
            }
        }
        // A table that does not follow its jump shows only by the labels that it names.
        let has_table = !labels.cases.is_empty();
        match ops.iter().find(|op| op.control == Control::Computed && !op.holds_next && !has_table) {
            Some(jump) => Err(Bailout::new(source[jump.item].line, COMPUTED)),
            None => Ok(labels),
        }
    }
}

/// Whether the statement that refers to a label is a branch or a call.
fn is_branch(core: &Core<'_>, source: &Source<'_>, item: ItemId) -> bool {
    use pipewright_mdl::Control::{Branch, Call};
    let decoded = (source[item].kind == Kind::Instruction).then(|| decode::decode(core, source, item)).flatten();
    decoded
        .and_then(|(inst, _)| decode::form(core, &inst))
        .is_some_and(|form| matches!(form.control, Branch { .. } | Call(_)))
}

struct Cutter<'a> {
    core: &'a Core<'a>,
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
        self.body.blocks.push(empty_block(at));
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
        if self.last_op().is_some_and(|op| is_final(op) || decode::has_tag(self.core, &op.inst, "trap")) {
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
        // A call that leaves the return address elsewhere, as one of an outlined function does, follows no convention.
        self.body.is_private |=
            matches!(op.control, Control::Call(_)) && meet(op.written(), self.core.general - only(self.core.link));
        (self.is_closed, self.is_reached) = (is_unknown || op.is_terminator(), op.falls_through());
        self.last().end = op.item + 1;
        self.last().ops.push(op);
    }

    /// Data that control comes to is an instruction, unless a call that never returns is before it.
    fn run_into(&mut self, data: ItemId) {
        if self.end_after_call() {
            self.fix(data);
        } else {
            self.push(Op::opaque(self.core, data, Text::Verbatim, Control::Unknown));
        }
    }

    fn end_after_call(&mut self) -> bool {
        let is_call = |op: &&Op| {
            (matches!(op.control, Control::Call(_)) || decode::has_tag(self.core, &op.inst, "trap"))
                && op.inst.guard.is_none()
        };
        let call = self.last_op().filter(is_call).map(|op| op.item);
        call.filter(|&call| self.last_target <= call).map(|call| self.end(call)).is_some()
    }

    fn end(&mut self, item: ItemId) {
        self.open();
        let end = Op::opaque(self.core, item, Text::Silent, Control::End);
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
    fn link(self, labels: &Labels) -> Result<Body, Bailout> {
        let Self { source, mut body, starts, .. } = self;
        body.cases = labels.cases.iter().filter_map(|label| starts.get(label).copied()).collect();
        body.cases.sort_unstable();
        body.cases.dedup();
        // The entries of a table that is made of branches have no labels.
        let is_row =
            |block: &Block| block.ops.first().is_some_and(|op| op.holds_next && op.control != Control::Computed);
        for (id, block) in body.blocks.iter_mut_enumerated().filter(|(_, block)| is_row(block)) {
            block.is_side_entry = true;
            body.cases.push(id);
        }
        for op in body.blocks.iter_mut().filter_map(|block| block.ops.last_mut()) {
            if op.is_indirect_jump() && !body.cases.is_empty() {
                op.control = Control::Computed;
            }
            let Control::TailCall(label) = op.control else { continue };
            if let Some(&target) = label.and_then(|label| starts.get(&label)) {
                (op.control, op.is_pinned) = (Control::Jump(target), op.inst.outputs().next().is_some());
            }
            // A branch in a row cannot have a copy put before it.
            if op.holds_next {
                body.caution
                    .get_or_insert_with(|| Bailout::new(source[op.item].line, "it jumps through a row of branches"));
            }
        }
        let mut is_reached = index_vec![false; body.blocks.len()];
        reach(&body, Body::ENTRY, &mut is_reached);
        for id in body.blocks.indices() {
            if !is_reached[id] {
                (body.is_private, body.blocks[id].is_side_entry) = (true, true);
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
    crate::gnu::source::word(operands).0.trim_start_matches('_')
}
