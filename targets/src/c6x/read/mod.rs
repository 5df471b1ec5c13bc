//! From a procedure of linear assembly to a [`Function`].

mod circular;
mod constants;
mod control;
mod convention;
mod instruction;
mod memory;
mod names;
mod secrets;

use pipewright::code::{BlockId, Function, Inst, Origin, Part, Value};
use pipewright::{RegSet, Register};
use rustc_hash::{FxHashMap, FxHashSet};

use self::constants::Constants;
use self::control::Labels;
use self::memory::Promises;
use self::names::{Lookup, Names};
use super::lowering::Code;
use super::outline::Procedure;
use super::select::{self, Arg, Selector};
use super::text::{Line, Location, constant, is_name, take_word};
use super::{Context, error};
use crate::{Message, Severity};

/// How far a `BDEC` may have to branch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Reach {
    /// Within its ten bits.
    #[default]
    Short,
    /// Any distance, so it becomes a comparison, a subtraction and a `B`.
    Long,
}

/// What to allow for, at some cost, once an attempt has shown that it is needed.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Caution {
    pub reach: Reach,
    /// Whether the name B15 stands for a copy of what B15 held on entry, so that a frame can move B15 itself.
    pub copies_stack: bool,
}

/// What a procedure's own instructions do to B15 itself. Unless that is nothing, it can have no frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StackUse {
    None,
    Reads,
    Writes,
}

/// A procedure as a function, and what ties that to the source.
pub(super) struct Routine<'c> {
    pub procedure: &'c Procedure<'c>,
    pub function: Function<'c>,
    pub lowering: Code<'c>,
    pub stack_use: StackUse,
    /// The line of each instruction, by its id.
    lines: Vec<&'c Line>,
    /// The name of each variable; for a pair, `high:low`.
    pub variables: FxHashMap<Value, String>,
    /// The line with the label of each block that has one.
    pub labels: FxHashMap<BlockId, &'c Line>,
    /// The registers in which a pointer may wrap.
    circular: RegSet,
}

impl<'c> Routine<'c> {
    pub fn line(&self, origin: Origin) -> Option<&'c Line> {
        if let Origin::Source(id) = origin { self.lines.get(id.index()).copied() } else { None }
    }

    /// Where an instruction of `result` would wrap its pointer unlike the source's.
    pub fn displaced_pointer(&self, result: &Function<'_>) -> Option<&'c Location> {
        let pointer = |function: &Function<'_>, inst: &Inst| {
            let register = function.register(select::base(function.machine, inst)?)?;
            self.circular.contains(register.first).then_some(register)
        };
        let wrapping = self.function.insts().filter_map(|inst| Some((inst.origin, pointer(&self.function, inst)?)));
        let wanted: FxHashMap<Origin, Register> = wrapping.collect();
        let wrong = result.insts().find(|inst| pointer(result, inst) != wanted.get(&inst.origin).copied())?;
        Some(&self.line(wrong.origin).unwrap_or(self.procedure.head).at)
    }
}

/// Reads `procedure`; `None` if `messages` got an error.
pub(super) fn procedure<'c>(
    context: &'c Context<'c>,
    procedure: &'c Procedure<'c>,
    caution: Caution,
    messages: &mut Vec<Message>,
) -> Option<Routine<'c>> {
    let mut reader = Reader::new(context, procedure, caution, messages);
    for line in procedure.body {
        reader.attempt(line, Reader::statement);
    }
    reader.attempt(procedure.end, Reader::finish);
    reader.has_no_error()?;
    reader.attempt(procedure.head, Reader::enter);
    reader.has_no_error()?;
    Some(reader.into_routine())
}

struct Reader<'c, 'r> {
    context: &'c Context<'c>,
    procedure: &'c Procedure<'c>,
    caution: Caution,
    selector: Selector,
    function: Function<'c>,
    names: Names<'c>,
    labels: Labels<'c>,
    promises: Promises<'c>,
    constants: Constants,
    /// The names of the addresses from which `.mptr` counts.
    bases: Vec<&'c str>,
    /// What holds the return address.
    link: Part,
    stack: Part,
    /// The registers in which something arrives that the procedure has a name for.
    incoming: RegSet,
    /// The line being read, and the block that it goes in.
    line: &'c Line,
    block: BlockId,
    lines: Vec<&'c Line>,
    /// The instructions that `||` joins the next one to.
    parallel: Vec<Inst>,
    /// What has been said, so that a mistake or a habit on many lines gets one message.
    said: FxHashSet<String>,
    messages: &'r mut Vec<Message>,
}

impl<'c, 'r> Reader<'c, 'r> {
    fn new(
        context: &'c Context<'c>,
        procedure: &'c Procedure<'c>,
        caution: Caution,
        messages: &'r mut Vec<Message>,
    ) -> Self {
        let (abi, mut function) = (&context.abi, Function::new(context.machine));
        let names = Names::of(context, procedure, caution, &mut function, messages);
        let promises = Promises::of(context, procedure, &mut function, messages);
        let link = match procedure.calls() || names.pinned(&function).contains_key(&abi.link) {
            true => abi.variable(&mut function, 1),
            false => abi.fixed(&mut function, abi.link),
        };
        Self {
            context,
            procedure,
            caution,
            selector: Selector { wraps: context.outline.wraps },
            stack: abi.fixed(&mut function, abi.stack),
            function,
            names,
            labels: Labels::of(context, procedure, messages),
            promises,
            constants: Constants::default(),
            bases: Vec::new(),
            link,
            incoming: RegSet::EMPTY,
            line: procedure.head,
            block: Function::ENTRY,
            lines: Vec::new(),
            parallel: Vec::new(),
            said: FxHashSet::default(),
            messages,
        }
    }

    fn attempt(&mut self, line: &'c Line, read: fn(&mut Self) -> Result<(), Message>) {
        self.line = line;
        if let Err(message) = read(self) {
            self.say(message);
        }
    }

    fn say(&mut self, message: Message) {
        if self.said.insert(message.text.clone()) {
            self.messages.push(self.line.at.place(message));
        }
    }

    fn ignore_hint(&mut self, what: &str) {
        self.say(Message::new(Severity::Note, format!("{what} are hints, and ignored in this procedure")));
    }

    fn has_no_error(&self) -> Option<()> {
        self.messages.iter().all(|message| message.severity != Severity::Error).then_some(())
    }

    fn statement(&mut self) -> Result<(), Message> {
        let line = self.line;
        if line.stands_apart() {
            return Ok(());
        }
        self.label();
        let keyword = line.keyword();
        if line.is_directive() && !line.guard.is_empty() && !matches!(&*keyword, ".call" | ".return") {
            return Err(error(format!("`{keyword}` cannot have a predicate")));
        }
        match &*keyword {
            _ if line.is_instruction() => return self.instruction(),
            ".trip" => return self.trip(),
            ".call" => return self.call(),
            ".return" => return self.return_directive(),
            ".mptr" => self.place_pointer(),
            ".align" => self.ignore_hint("alignments"),
            // `Names` and `Promises` have read these.
            "" | ".reg" | ".rega" | ".regb" => {}
            ".map" | ".circ" | ".pref" | ".reserve" | ".no_mdep" | ".mdep" | ".volatile" => {}
            _ => {
                return Err(error(format!("`{}` cannot stand in a procedure", line.word))
                    .with_help("move it outside, or look for a misspelling"));
            }
        }
        Ok(())
    }

    /// `.mptr pointer, base + offset, stride`. The stride is the code's own, and a base that is left out is zero.
    fn place_pointer(&mut self) {
        let items = self.line.list();
        let place = items.get(1).copied().unwrap_or_default();
        let (base, rest) = Some(take_word(place)).filter(|(base, _)| is_name(base)).unwrap_or(("", place));
        let offset = if rest.trim_ascii().is_empty() { Ok(0) } else { constant(&format!("0 + {rest}")) };
        let (Some(pointer), Ok(offset)) = (items.first().and_then(|name| self.names.get(name)), offset) else {
            return self.ignore_hint("those `.mptr` that do not give a variable a base and a constant offset");
        };
        let number = self.bases.iter().position(|&known| known == base).unwrap_or(self.bases.len());
        self.bases.extend((number == self.bases.len()).then_some(base));
        self.function.place(pointer.value, number as u32, offset as i32);
    }

    /// Reads one operand of an instruction whose accesses are of `size` bytes.
    fn operand(&mut self, text: &str, size: i64) -> Result<Arg, Message> {
        Arg::parse(text, size, &mut Lookup { names: &self.names, abi: &self.context.abi, function: &mut self.function })
    }

    fn variable(&mut self, lanes: u8) -> Part {
        self.context.abi.variable(&mut self.function, lanes)
    }

    fn is_circular(&self, part: Part) -> bool {
        self.function.register(part).is_some_and(|register| self.context.circular().contains(register.first))
    }

    fn line_of(&self, inst: &Inst) -> Option<&'c Line> {
        self.lines.get(inst.source()?.index()).copied()
    }

    fn writes(&self, inst: &Inst, register: Register) -> bool {
        inst.outputs()
            .flat_map(|output| select::halves(output.part))
            .any(|it| self.function.register(it) == Some(register))
    }

    /// Adds `inst` as a part of the line being read.
    fn push(&mut self, mut inst: Inst) {
        self.open_block();
        // A move of the stack pointer has to stay an instruction of its own, and a copy might not.
        if inst.as_copy().is_some() && self.writes(&inst, self.context.abi.stack) {
            inst.results.clear();
        }
        // Floating-point flags are left to themselves unless the file asks for them, since nearly any operation sets one.
        let is_tagged = |tag| select::is_tagged(self.context.machine, &inst, tag);
        inst.sets_status = is_tagged("saturates") || (is_tagged("flags") && self.context.outline.moves_status);
        let pointer = select::base(self.context.machine, &inst).filter(|_| self.context.outline.wraps);
        let copied = inst.as_copy().into_iter().flat_map(<[Part; 2]>::from);
        // No formula says where a circular pointer goes, and no copy of it can stand in for it.
        if pointer.into_iter().chain(copied).any(|part| self.is_circular(part)) {
            inst.results.clear();
            inst.memory.iter_mut().for_each(|access| access.address = None);
        }
        self.function.push(inst);
        self.lines.push(self.line);
    }

    /// Adds instructions that every C6X has, unless its description was changed.
    fn push_all(&mut self, insts: Option<impl IntoIterator<Item = Inst>>) -> Result<(), Message> {
        let lacks = || error(format!("`{}` lacks an instruction that this line needs", self.context.machine.name));
        insts.ok_or_else(lacks)?.into_iter().for_each(|inst| self.push(inst));
        Ok(())
    }

    fn copy(&mut self, to: Part, from: Part) -> Result<(), Message> {
        if self.function.register(to).is_some_and(|register| self.function.register(from) == Some(register)) {
            return Ok(());
        }
        self.push_all(self.selector.copy(&self.function, to, from))
    }

    fn stack_use(&self) -> StackUse {
        let stack = self.context.abi.stack;
        if self.function.insts().any(|inst| self.writes(inst, stack)) {
            StackUse::Writes
        } else if self.names.pinned(&self.function).contains_key(&stack) {
            StackUse::Reads
        } else {
            StackUse::None
        }
    }

    fn into_routine(mut self) -> Routine<'c> {
        let (stack_use, cleared) = (self.stack_use(), self.cleared_registers());
        let (abi, function) = (&self.context.abi, &mut self.function);
        let has_frame = stack_use == StackUse::None && !abi.is_untouchable(abi.stack);
        self.constants.hoist(function);
        function.stack = Some(abi.stack);
        function.readable_padding = self.context.settings.speculate_loads;
        function.allocatable = function.allocatable - abi.reserved - self.names.reserved - self.context.circular();
        if self.procedure.is_function() {
            function.preserved = abi.preserved - abi.reserved;
            if !has_frame {
                function.allocatable = function.allocatable - abi.preserved;
            }
        } else {
            // The code around a region saves nothing, and may well count on its return address.
            function.allocatable = function.allocatable - abi.preserved - abi.link.units().collect();
        }
        let mut names: Vec<_> = self.names.all().collect();
        names.sort_by_key(|(_, part)| std::cmp::Reverse(part.lane));
        let mut variables: FxHashMap<Value, String> = FxHashMap::default();
        for (name, part) in names {
            let separator = if function[part.value].lanes > 1 { ":" } else { "/" };
            variables.entry(part.value).and_modify(|own| own.extend([separator, name])).or_insert_with(|| name.into());
        }
        variables.insert(self.link.value, "the return address".into());
        let (stack, may_spill) = (has_frame.then_some(self.stack), !self.context.settings.secrets);
        Routine {
            procedure: self.procedure,
            function: self.function,
            lowering: Code { stack, may_spill, is_for_writer: true, cleared, ..Code::new(abi, self.selector) },
            stack_use,
            lines: self.lines,
            variables,
            labels: self.labels.into_lines(),
            circular: self.context.circular(),
        }
    }
}
