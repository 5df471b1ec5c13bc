//! Where values meet the calling convention: on entry, at calls, and on the way out.

use pipewright::Register;
use pipewright::analysis::Liveness;
use pipewright::code::{Flow, Function, Guard, Inst, Operand, Origin, Part, Role};
use rustc_hash::FxHashSet;

use super::Reader;
use crate::c6x::error;
use crate::c6x::lowering::{Code, STACK_COPY_BIAS};
use crate::c6x::select::{self, Arg};
use crate::c6x::text::{Line, is_name, split_list};
use crate::{Message, Severity};

/// A word, and the register in which it is handed over.
type Delivery = (Arg, Register);

impl Reader<'_, '_> {
    /// The words of a variable, a pair or a constant, lowest first.
    fn words(&mut self, text: &str) -> Result<Vec<Arg>, Message> {
        Ok(match self.operand(text, 1)? {
            Arg::Register(part) => select::halves(part).map(Arg::Register).collect(),
            Arg::Halves(high, low) => vec![Arg::Register(low), Arg::Register(high)],
            Arg::Address(_) => return Err(error(format!("`{text}` is in memory")).with_help("load it into a variable")),
            constant => vec![self.known(constant)?],
        })
    }

    /// The words of each of `texts`, with the registers of the arguments.
    fn arguments(&mut self, texts: &[&str]) -> Result<Vec<Delivery>, Message> {
        let mut deliveries = Vec::new();
        for (position, text) in texts.iter().enumerate() {
            let first = self.context.abi.arguments.get(position).ok_or_else(|| {
                error("only ten arguments travel in registers").with_help("pass the others through a pointer")
            })?;
            deliveries.extend(self.words(text)?.into_iter().zip(upwards(*first)));
        }
        Ok(deliveries)
    }

    /// The registers in the list of a `.proc` or an `.endproc`.
    fn listed(&self, line: &Line) -> Result<Vec<Register>, Message> {
        let register = |name: &str| {
            let pinned = self.names.get(name).and_then(|part| self.function.register(part));
            pinned.or_else(|| self.context.abi.named(self.context.machine, name)).ok_or_else(|| {
                error(format!("`{name}` is not a machine register"))
                    .with_help(format!("list a register, or give it one with `.map {name}/A4`"))
            })
        };
        line.list().into_iter().flat_map(|item| item.split(':')).map(str::trim_ascii).map(register).collect()
    }

    fn fixed(&mut self, register: Register) -> Part {
        self.context.abi.fixed(&mut self.function, register)
    }

    /// A copy of `part` that no write to a machine register can change.
    fn set_aside(&mut self, part: Part) -> Result<Part, Message> {
        let copy = self.variable(1);
        self.copy(copy, part).map(|()| copy)
    }

    /// Copies each of `moves` from its second part to its first, as if all at once.
    fn copy_all(&mut self, moves: Vec<(Part, Part)>) -> Result<(), Message> {
        let mut last = Vec::new();
        for (to, from) in moves {
            match (self.function.register(to), self.function.register(from)) {
                (None, _) => self.copy(to, from)?,
                (Some(one), Some(other)) if one != other => last.push((to, self.set_aside(from)?)),
                _ => last.push((to, from)),
            }
        }
        last.into_iter().try_for_each(|(to, from)| self.copy(to, from))
    }

    /// Refuses to write a reserved register on behalf of the calling convention.
    fn require_writable(&self, register: Register) -> Result<(), Message> {
        if !self.context.abi.is_untouchable(register) {
            return Ok(());
        }
        let name = self.context.machine.registers.name(register).unwrap_or_default();
        Err(error(format!("{name} is reserved, but the calling convention needs it here"))
            .with_help("reserve a register that carries no argument, result or return address, such as A16 to A31"))
    }

    /// Puts each word in its register, and returns those.
    fn deliver(&mut self, deliveries: Vec<Delivery>) -> Result<Vec<Part>, Message> {
        for (word, register) in &deliveries {
            if word.as_register().and_then(|part| self.function.register(part)) != Some(*register) {
                self.require_writable(*register)?;
            }
        }
        let parts: Vec<Part> = deliveries.iter().map(|&(_, register)| self.fixed(register)).collect();
        let words = || parts.iter().copied().zip(deliveries.iter().map(|(word, _)| word));
        self.copy_all(words().filter_map(|(to, word)| Some((to, word.as_register()?))).collect())?;
        for (to, word) in words().filter(|(_, word)| word.as_register().is_none()) {
            self.load_constant(word, to, None)?;
        }
        Ok(parts)
    }

    /// The moves that take each word out of its register.
    fn receipts(&mut self, deliveries: Vec<Delivery>) -> Result<Vec<(Part, Part)>, Message> {
        let receipt = |(word, register): Delivery| {
            Ok((word.as_register().ok_or_else(|| error("only a variable can receive a value"))?, self.fixed(register)))
        };
        deliveries.into_iter().map(receipt).collect()
    }

    /// `.call result = function(arguments)`.
    pub(super) fn call(&mut self) -> Result<(), Message> {
        let abi = &self.context.abi;
        let (result, callee, arguments) = split_call(&self.line.operands)
            .ok_or_else(|| error("this is not a call").with_help("write `.call f(a, b)` or `.call r = f(a, b)`"))?;
        let results = result.map_or(Ok(Vec::new()), |text| self.words(text))?;
        let written = upwards(abi.arguments[0]).take(results.len()).chain([abi.link]);
        written.into_iter().try_for_each(|register| self.require_writable(register))?;
        let results = self.receipts(results.into_iter().zip(upwards(abi.arguments[0])).collect())?;
        let arguments = self.arguments(&split_list(arguments))?;
        let skip = self.predicate()?.map(|(guard, part)| (Guard { negated: !guard.negated, ..guard }, part));
        let skip = skip.map(|predicate| self.jump(Some(predicate))).transpose()?;

        let mut kept = Vec::new();
        for (register, part) in self.names.pinned(&self.function) {
            if abi.clobbered.contains(register.first) && results.iter().all(|&(result, _)| result != part) {
                kept.push((part, self.set_aside(part)?));
            }
        }
        let mut inst = match self.names.get(callee) {
            Some(pointer) => {
                let pointer = self.set_aside(pointer)?;
                self.select("call", &[Arg::Register(pointer)])?
            }
            None => {
                let link = self.fixed(abi.link);
                self.select("callp", &[Arg::Symbol(callee.into()), Arg::Register(link)])?
            }
        };
        let passed = self.deliver(arguments)?;
        self.hand_over(&mut inst, Flow::Call(Box::new(abi.clobbered)), passed);
        inst.operands.extend(results.iter().map(|&(_, register)| Operand::new(register, Role::Write)));
        // The callee may be the one that keeps something in a reserved register.
        let mut pinned = self.names.pinned(&self.function);
        pinned.retain(|&register, _| abi.is_untouchable(register) && register != abi.stack);
        inst.operands.extend(pinned.into_values().map(|part| Operand::new(part, Role::Write)));
        self.push(inst);
        self.copy_all([results, kept].concat())?;
        if let Some(skip) = skip {
            let after = self.start_block();
            self.aim(skip, after);
        }
        Ok(())
    }

    /// Makes `inst` pass control on, with `parts` and the pointers that all code shares.
    fn hand_over(&self, inst: &mut Inst, flow: Flow, parts: Vec<Part>) {
        inst.flow = flow;
        inst.operands.extend(parts.into_iter().chain(self.shared()).map(|part| Operand::new(part, Role::Read)));
    }

    /// The reserved registers that the procedure names, such as the stack and data pointers.
    fn shared(&self) -> Vec<Part> {
        let mut pinned = self.names.pinned(&self.function);
        pinned.retain(|register, _| self.context.abi.reserved.contains(register.first));
        pinned.into_values().collect()
    }

    /// `.return value`.
    pub(super) fn return_directive(&mut self) -> Result<(), Message> {
        if !self.procedure.is_function() {
            return Err(
                error("a `.proc` has no `.return`").with_help("branch to a label at `.endproc`, or use `.cproc`")
            );
        }
        let Some(predicate) = self.predicate()? else { return self.leave() };
        let from = self.jump(Some(predicate))?;
        self.labels.returns.push((from, self.line));
        Ok(())
    }

    /// Returns the operand of the line being read. Without one, A4 is left as the procedure set it.
    fn leave(&mut self) -> Result<(), Message> {
        let registers = upwards(self.context.abi.arguments[0]);
        let words = match self.line.list()[..] {
            [text] => self.words(text)?,
            [] => registers.clone().map_while(|register| self.names.machine(register)).map(Arg::Register).collect(),
            _ => return Err(error("a function returns one value").with_help("write `high:low` for a pair")),
        };
        // The return address goes back to B3, since the frame restores the register that kept it across calls.
        let link = (Arg::Register(self.link), self.context.abi.link);
        let mut results = self.deliver([link].into_iter().chain(words.into_iter().zip(registers)).collect())?;
        // In its place comes the stack pointer: any frame must be gone by then.
        let link = std::mem::replace(&mut results[0], self.stack);
        let mut inst = self.select("b", &[Arg::Register(link)])?;
        // Another encoding would take a copy of the address, perhaps in a register that the frame then restores.
        inst.variants = inst.variants().get(usize::from(inst.variant)).map(|own| [own.clone()].into());
        inst.select(0);
        self.hand_over(&mut inst, Flow::Return, results);
        self.push(inst);
        Ok(())
    }

    /// `.endproc`.
    pub(super) fn finish(&mut self) -> Result<(), Message> {
        self.label();
        if self.procedure.is_function() {
            if !self.line.operands.is_empty() && self.function[self.block].falls_through() {
                return Err(error("the `.endproc` of a `.cproc` lists no registers").with_help("use `.return value`"));
            } else if self.function[self.block].falls_through() {
                self.leave()?;
            }
        } else {
            self.open_block();
            // The code that follows may read a status bit at once.
            if self.context.outline.moves_status && self.function.insts().any(|inst| inst.sets_status) {
                self.wait_for_status()?;
            }
            let mut listed = self.listed(self.line)?;
            listed.retain(|&register| register != self.context.abi.stack);
            listed.sort();
            listed.dedup();
            let word = |own: Register| (Arg::Register(self.names.machine(own).unwrap_or_else(|| self.fixed(own))), own);
            let words = listed.into_iter().map(word).collect();
            let outputs = self.deliver(words)?.into_iter().chain(self.shared()).chain([self.stack]);
            self.function.outputs = outputs.map(|part| part.value).collect();
        }
        for (from, line) in std::mem::take(&mut self.labels.returns) {
            let to = self.start_block();
            self.aim(from, to);
            self.attempt(line, Self::leave);
        }
        Ok(())
    }

    /// `.cproc` or `.proc`. It is read last, when it is known which of the incoming registers are wanted.
    pub(super) fn enter(&mut self) -> Result<(), Message> {
        let abi = &self.context.abi;
        let mut incoming = match self.procedure.is_function() {
            true => self.arguments(&self.line.list())?,
            false => self.listed(self.line).map(|_| Vec::new())?,
        };
        let arguments: Vec<Part> = incoming.iter().filter_map(|(word, _)| word.as_register()).collect();
        if (1..arguments.len()).any(|position| arguments[..position].contains(&arguments[position])) {
            return Err(error("two arguments share a name or a register"));
        }
        let others = self.names.machine_registers().chain([(abi.link, self.link)]);
        let others = others.filter(|(_, part)| !arguments.contains(part));
        incoming.extend(others.map(|(register, part)| (Arg::Register(part), register)));
        self.incoming = incoming.iter().map(|(_, register)| register.first).collect();
        let mut moves = self.receipts(incoming)?;
        self.warn_of_unset(&moves);
        self.warn_of_linear_pointers(&moves);

        // The copies go in a block of their own at first, which nothing leads to.
        let last = self.block;
        self.link_blocks();
        let liveness = Liveness::of(&self.function);
        let live = liveness.live_in(Function::ENTRY);
        let register = |part| self.function.register(part);
        moves.retain(|&(to, _)| register(to).is_some() || live.overlaps(to));
        let copies = self.start_block();
        if let Some(copy) = self.names.machine(abi.stack).filter(|_| self.caution.copies_stack) {
            moves.retain(|&(to, _)| to != copy);
            self.copy_stack_pointer(copy)?;
        }
        self.copy_all(moves)?;
        self.function[last].next = self.function[copies].next;
        let copies = std::mem::take(&mut self.function[copies].insts);
        if self.context.settings.no_alias {
            super::memory::separate_arguments(&mut self.function, &arguments);
        }
        self.function[Function::ENTRY].insts.splice(..0, copies);
        Ok(())
    }

    /// Sets `copy` to what B15 holds on entry.
    fn copy_stack_pointer(&mut self, copy: Part) -> Result<(), Message> {
        let (code, biased) = (Code::new(&self.context.abi, self.selector), self.variable(1));
        self.push_all(code.above_stack(&self.function, self.stack, STACK_COPY_BIAS, biased).map(Some))?;
        self.emit("sub", &[Arg::Register(biased), Arg::Number(STACK_COPY_BIAS), Arg::Register(copy)], None)
    }

    /// Warns of each variable that is read, and that neither `moves` nor any instruction sets.
    fn warn_of_unset(&mut self, moves: &[(Part, Part)]) {
        let written = self.function.insts().flat_map(Inst::outputs).flat_map(|operand| select::halves(operand.part));
        let mut known: FxHashSet<Part> = written.chain(moves.iter().map(|&(to, _)| to)).collect();
        for inst in self.function.insts() {
            for part in inst.inputs().flat_map(|operand| select::halves(operand.part)) {
                if self.function.register(part).is_none()
                    && known.insert(part)
                    && let Some(name) = self.names.name(part)
                    && let Origin::Source(id) = inst.origin
                {
                    let message = Message::new(Severity::Warning, format!("`{name}` is read, but nothing sets it"));
                    self.messages.push(self.lines[id.index()].at.place(message));
                }
            }
        }
    }
}

/// `first`, and the register above it.
fn upwards(first: Register) -> impl Iterator<Item = Register> + Clone {
    Register { lanes: 2, ..first }.units().map(|first| Register { first, lanes: 1 })
}

/// The result, the callee and the arguments of `result = callee(arguments)`. The callee may be `(*pointer)`.
fn split_call(text: &str) -> Option<(Option<&str>, &str, &str)> {
    let (result, call) = match text.split_once('=').filter(|(result, _)| !result.contains('(')) {
        Some((result, call)) => (Some(result.trim_ascii()), call.trim_ascii()),
        None => (None, text),
    };
    let (callee, arguments) = match call.strip_prefix('(') {
        Some(rest) => {
            rest.split_once(')').and_then(|(callee, rest)| Some((callee, rest.trim_ascii().strip_prefix('(')?)))?
        }
        None => call.split_once('(')?,
    };
    let callee = callee.trim_ascii().trim_start_matches('*').trim_ascii();
    is_name(callee).then_some((result, callee, arguments.strip_suffix(')')?))
}
