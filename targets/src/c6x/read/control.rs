//! Labels, blocks and branches.

use pipewright::analysis::Cfg;
use pipewright::code::{BlockId, Flow, Function, Guard, Inst, Part, Test, Trips};
use pipewright::{Lowering, Machine};
use pipewright_mdl::{Control, Direction, Form};
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Reach, Reader};
use crate::c6x::lowering::Code;
use crate::c6x::outline::Procedure;
use crate::c6x::select::{self, Arg};
use crate::c6x::text::{Line, constant, is_name};
use crate::c6x::{Context, error};
use crate::{Message, Severity, instruction};

/// A predicate, and the way in which it is tested.
pub(super) type Predicate = (Guard, Part);

/// The labels of a procedure. Only those that it branches to start a block.
#[derive(Default)]
pub(super) struct Labels<'c> {
    defined: FxHashSet<&'c str>,
    targets: FxHashSet<&'c str>,
    blocks: FxHashMap<&'c str, (BlockId, &'c Line)>,
    /// The blocks that end in a branch, with its label.
    branches: Vec<(BlockId, &'c str)>,
    /// A `.trip` that stands before its label.
    trips: Option<(Trips, &'c Line)>,
    /// Each predicated `.return`, with the block that branches to it. They go after the rest of the code.
    pub returns: Vec<(BlockId, &'c Line)>,
}

impl<'c> Labels<'c> {
    pub fn of(context: &Context<'c>, procedure: &'c Procedure<'c>, messages: &mut Vec<Message>) -> Self {
        let mut labels = Self::default();
        for line in procedure.lines().skip(1).filter(|line| !line.stands_apart()) {
            let label = &*line.label;
            if !label.is_empty() && !labels.defined.insert(label) {
                let message = error(format!("the label `{label}` is defined twice"));
                messages.push(line.at.place(message.with_help("rename one; in a macro, end it with `?`")));
            } else if context.outline.globals.contains(label) {
                let message = error(format!("`{label}` is exported, but a procedure can only be entered at its start"));
                messages.push(line.at.place(message.with_help("put the label on the line of `.cproc` or `.proc`")));
            }
            labels.targets.extend(Branch::of(context.machine, line).map(|branch| branch.label));
        }
        labels
    }

    pub fn is_defined(&self, name: &str) -> bool {
        self.defined.contains(name)
    }

    pub fn into_lines(self) -> FxHashMap<BlockId, &'c Line> {
        self.blocks.into_values().collect()
    }
}

/// A line whose mnemonic the description declares as a branch.
pub(super) struct Branch<'c> {
    /// The first of its forms that branches.
    form: &'c Form,
    /// Its target, which is empty if it is missing, and the position of that among its operands.
    label: &'c str,
    position: usize,
}

impl<'c> Branch<'c> {
    pub fn of(machine: &'c Machine, line: &'c Line) -> Option<Self> {
        let mut forms = select::control(machine, &line.word);
        let (form, position) = forms.find(|(form, _)| matches!(form.control, Control::Branch { .. }))?;
        Some(Self { form, label: line.list().get(position).copied().unwrap_or_default(), position })
    }

    /// Whether all that it does besides branching is to wait, as `BNOP` does.
    fn only_waits(&self) -> bool {
        self.form.has_tag("manual")
            && matches!(self.form.control, Control::Branch { condition: None, .. })
            && self.form.fields.iter().all(|field| field.kind.direction().is_none())
    }
}

impl<'c> Reader<'c, '_> {
    pub(super) fn start_block(&mut self) -> BlockId {
        self.block = self.function.block();
        self.parallel.clear();
        self.block
    }

    /// Makes sure that an instruction can go at the end of the current block.
    pub(super) fn open_block(&mut self) {
        if self.function[self.block].insts.last().is_some_and(Inst::is_terminator) {
            self.start_block();
        }
        if let Some((_, line)) = self.labels.trips.take() {
            let message = Message::new(Severity::Warning, "this `.trip` is not used, since no loop starts here");
            self.say(line.at.place(message.with_help("put it directly after the label that the loop branches to")));
        }
    }

    pub(super) fn label(&mut self) {
        if self.labels.targets.contains(&*self.line.label) {
            let block = self.start_block();
            self.labels.blocks.insert(&self.line.label, (block, self.line));
            self.function[block].trips = self.labels.trips.take().map(|(trips, _)| trips).unwrap_or_default();
        }
    }

    /// `.trip least, greatest, factor`.
    pub(super) fn trip(&mut self) -> Result<(), Message> {
        let usage = "write `.trip least`, `.trip least, greatest` or `.trip least, greatest, factor`";
        let number = |text: &str| match text {
            "" => Ok(None),
            _ => u32::try_from(constant(text)?)
                .map(Some)
                .map_err(|_| error("a trip count cannot be negative").with_help(usage)),
        };
        let numbers: Vec<_> = self.line.list().into_iter().map(number).collect::<Result<_, _>>()?;
        if !matches!(numbers.len(), 1..=3) {
            return Err(error("`.trip` takes one to three numbers").with_help(usage));
        }
        let [min, max, factor] = [0, 1, 2].map(|position| numbers.get(position).copied().flatten().filter(|&n| n > 0));
        let factor = factor.unwrap_or(1);
        let min = min.unwrap_or(1).checked_next_multiple_of(factor).unwrap_or(u32::MAX);
        if max.is_some_and(|max| max < min) {
            return Err(error("no trip count keeps this promise").with_help(usage));
        }
        let trips = Trips { min, max, factor };
        match &mut self.function[self.block] {
            block if block.insts.is_empty() && self.block != Function::ENTRY => block.trips = trips,
            _ => self.labels.trips = Some((trips, self.line)),
        }
        Ok(())
    }

    /// The predicate of the line being read.
    pub(super) fn predicate(&mut self) -> Result<Option<Predicate>, Message> {
        let Some((name, negated)) = self.line.predicate() else { return Ok(None) };
        let mut part = self.names.get(name).ok_or_else(|| select::undeclared(name))?;
        let guards = self.context.machine.isa.guards.map(|class| &self.context.machine[class]);
        let is_pinned_elsewhere =
            self.function.register(part).zip(guards).is_some_and(|(register, class)| !class.contains(register));
        // Only two pairs are made of predicate registers, and `.map` may have taken those.
        if is_pinned_elsewhere || self.function[part.value].lanes > 1 {
            let own = std::mem::replace(&mut part, self.variable(1));
            self.copy(part, own)?;
        }
        Ok(Some((Guard { test: Test::NonZero, negated }, part)))
    }

    pub(super) fn guarded(&self, inst: Inst, predicate: Option<Predicate>) -> Result<Inst, Message> {
        let Some((guard, part)) = predicate else { return Ok(inst) };
        select::guarded(&self.function, &inst, guard, part).ok_or_else(|| {
            error(format!("`{}` cannot have a predicate", self.line.word))
                .with_help("let it write another variable, and copy that under the predicate")
        })
    }

    /// Ends the current block with a branch, whose target [`Self::aim`] sets later.
    pub(super) fn jump(&mut self, predicate: Option<Predicate>) -> Result<BlockId, Message> {
        let code = Code::new(&self.context.abi, self.selector);
        let jump =
            code.branch(&self.function, Function::ENTRY).map(|jump| self.guarded(jump, predicate)).transpose()?;
        self.push_all(jump.map(Some))?;
        Ok(self.block)
    }

    pub(super) fn aim(&mut self, from: BlockId, to: BlockId) {
        if let Some(Flow::Branch { target, .. }) = self.function[from].insts.last_mut().map(|inst| &mut inst.flow) {
            *target = to;
        }
    }

    /// `B`, `BNOP`, `BDEC`, `BPOS`, or any other branch of the description.
    pub(super) fn branch(&mut self, branch: &Branch<'c>, predicate: Option<Predicate>) -> Result<(), Message> {
        let (mnemonic, label) = (&*self.line.keyword(), branch.label);
        if label.is_empty() {
            return Err(self.no_form(mnemonic));
        }
        if !self.labels.is_defined(label) {
            let (cause, help) = match self.names.get(label) {
                Some(_) => {
                    ("a procedure cannot branch to a register", "use `.return` or `.call`, or do it after `.endproc`")
                }
                None if is_name(label) => {
                    ("this procedure has no such label", "define it, or use `.call` for a function")
                }
                None => ("this is not a label", "branch to a label of this procedure"),
            };
            return Err(error(format!("cannot branch to `{label}`: {cause}")).with_help(help));
        }
        let mut args = Vec::new();
        for (position, text) in self.line.list().into_iter().enumerate() {
            let arg = if position == branch.position { None } else { Some(self.operand(text, 1)?) };
            args.push(arg.map_or(Ok(Arg::Symbol("label".into())), |arg| self.known(arg))?);
        }
        let is_far = branch.form.has_tag("counts") && self.caution.reach == Reach::Long;
        match args.iter().find_map(Arg::as_register) {
            None if branch.only_waits() && args.len() <= 2 => drop(self.jump(predicate)?),
            Some(counter) if is_far => {
                let steps = branch.form.fields.iter().any(|field| field.kind.direction() == Some(Direction::InOut));
                self.count_by_hand(counter, steps, predicate)?;
            }
            _ => self.branch_as_written(mnemonic, &args, predicate)?,
        }
        self.labels.branches.push((self.block, label));
        Ok(())
    }

    fn branch_as_written(&mut self, mnemonic: &str, args: &[Arg], predicate: Option<Predicate>) -> Result<(), Message> {
        let machine = self.context.machine;
        self.refuse_manual(mnemonic)?;
        let mut inst = self.select(mnemonic, args)?;
        inst.flow = instruction::branch_to(machine, &inst, Function::ENTRY);
        match (select::form(machine, &inst).map(|form| &form.control), &inst.flow) {
            (Some(Control::Branch { condition: None, .. }), _)
            | (Some(Control::Branch { .. }), Flow::Branch { condition: Some(_), .. }) => {}
            _ => return Err(self.no_form(mnemonic)),
        }
        self.push(self.guarded(inst, predicate)?);
        Ok(())
    }

    /// What `BDEC` or `BPOS` does, with a branch that reaches anywhere.
    fn count_by_hand(&mut self, counter: Part, steps: bool, predicate: Option<Predicate>) -> Result<(), Message> {
        let (test, counter) = (self.variable(1), Arg::Register(counter));
        let is_taken = Some((Guard { test: Test::NonZero, negated: false }, test));
        if predicate.is_some() {
            self.emit("zero", &[Arg::Register(test)], None)?;
        }
        self.emit("cmplt", &[Arg::Number(-1), counter.clone(), Arg::Register(test)], predicate)?;
        if steps {
            self.emit("sub", &[counter.clone(), Arg::Number(1), counter], is_taken)?;
        }
        self.jump(is_taken).map(drop)
    }

    /// Gives each branch its block, and takes out the blocks that nothing leads to.
    pub(super) fn link_blocks(&mut self) {
        for (from, label) in std::mem::take(&mut self.labels.branches) {
            if let Some(&(to, _)) = self.labels.blocks.get(label) {
                self.aim(from, to);
            }
        }
        let cfg = Cfg::of(&self.function);
        let kept: Vec<_> = self.function.layout().filter(|&block| cfg.is_reachable(block)).collect();
        for (position, &block) in kept.iter().enumerate() {
            self.function[block].next = kept.get(position + 1).copied();
        }
    }
}
