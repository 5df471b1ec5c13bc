//! One line with a mnemonic. Where no unit takes its operands as they are, it becomes several instructions.

use pipewright::code::{Inst, Part, Role};
use pipewright_mdl::{Control, Side, wrap};

use super::control::{Branch, Predicate};
use super::{Reader, memory};
use crate::c6x::error;
use crate::c6x::select::{self, Address, Arg, Offset, Update};
use crate::c6x::text::{names, split_list};
use crate::{Message, Severity};

/// A new variable, and the part whose place it takes in one instruction.
type StandIn = (Part, Part);

impl Reader<'_, '_> {
    pub(super) fn instruction(&mut self) -> Result<(), Message> {
        let (line, machine) = (self.line, self.context.machine);
        let mnemonic = line.keyword();
        if line.parallel.is_empty() {
            self.parallel.clear();
        }
        let predicate = self.predicate()?;
        if let Some(branch) = Branch::of(machine, line) {
            return self.branch(&branch, predicate);
        }
        self.refuse_manual(&mnemonic)?;
        let (size, mut args) = (select::access_size(machine, &mnemonic), Vec::new());
        let (operands, reference) = memory::split_reference(&line.operands);
        for text in split_list(&operands) {
            let arg = self.operand(text, size)?;
            args.push(if mnemonic == "mvc" { arg } else { self.known(arg)? });
        }
        self.promises.current = reference;
        self.hint_sides(&args);
        match (&*mnemonic, &args[..]) {
            // Linear assembly has no delay slots to wait for.
            ("nop", _) => Ok(()),
            ("mv", [constant @ (Arg::Number(_) | Arg::Symbol(_)), Arg::Register(to)]) if to.lanes == 1 => {
                self.load_constant(constant, *to, predicate)
            }
            ("mvk" | "mvkl", [Arg::Number(number), to]) => {
                let low = wrap(*number, 16);
                if mnemonic == "mvk" && low != *number {
                    let message =
                        Message::new(Severity::Warning, format!("`MVK` keeps 16 bits, so {number} becomes {low}"));
                    self.say(message.with_help("use `MVKL` and `MVKH` for a whole word"));
                }
                self.emit("mvk", &[Arg::Number(low), to.clone()], predicate)
            }
            // The linker refuses an address that does not fit in `MVK`.
            ("mvk", [Arg::Symbol(symbol), _]) if !symbol.starts_with('$') => self.emit("mvkl", &args, predicate),
            _ => self.emit(&mnemonic, &args, predicate),
        }
    }

    /// Takes the line's unit as a hint. An access has its pointer on the unit's side, and its data on that of `T1` or `T2`.
    /// Any other instruction has its last operand on the unit's side.
    fn hint_sides(&mut self, args: &[Arg]) {
        let (unit, path) = self.line.unit.split_once('t').unwrap_or((&self.line.unit, ""));
        let [unit, path] =
            [unit, path].map(|text| ['1', '2'].into_iter().zip(0..).find(|&(digit, _)| text.contains(digit)));
        let is_access = args.iter().any(|arg| matches!(arg, Arg::Address(_)));
        for (position, arg) in args.iter().enumerate() {
            let (part, side) = match *arg {
                Arg::Address(Address { base, .. }) => (base, unit),
                Arg::Register(data) if is_access => (data, path),
                Arg::Register(result) if position + 1 == args.len() => (result, unit),
                _ => continue,
            };
            if let Some((_, side)) = side {
                self.names.hint_side(&mut self.function, part.value, Side(side));
            }
        }
    }

    /// Refuses a mnemonic that the core lacks, or that only makes sense in scheduled code.
    pub(super) fn refuse_manual(&self, mnemonic: &str) -> Result<(), Message> {
        let machine = self.context.machine;
        let word = &self.line.word;
        let is_call = select::control(machine, mnemonic).any(|(form, _)| matches!(form.control, Control::Call(_)));
        // TI's other spellings of a call or a return are in no description.
        if is_call || matches!(mnemonic, "callnop" | "callret" | "callretnop" | "ret" | "retnop" | "retp") {
            return Err(error(format!("a procedure cannot hold `{word}`")).with_help("use `.call` and `.return`"));
        }
        let sets_count =
            mnemonic == "mvc" && names(&self.line.operands).iter().any(|own| own.eq_ignore_ascii_case("ilc"));
        let is_loop = ["sploop", "spkernel", "spmask"].iter().any(|start| mnemonic.starts_with(start));
        if sets_count
            || is_loop
            || select::require(machine, self.line)?.iter().all(|&form| machine[form].has_tag("manual"))
        {
            return Err(error(format!("`{}` belongs in scheduled code", self.line))
                .with_help("write a plain loop or `.call`, or move the code outside the procedure"));
        }
        Ok(())
    }

    /// `arg`, if the file declares every symbol in it. Otherwise it is most likely a variable that was not declared.
    pub(super) fn known(&self, arg: Arg) -> Result<Arg, Message> {
        let (Arg::Symbol(text) | Arg::Address(Address { offset: Offset::Symbol(text), .. })) = &arg else {
            return Ok(arg);
        };
        let is_known =
            |name: &String| self.context.outline.symbols.contains(&**name) || text.contains(&format!("{name}("));
        match names(text).into_iter().find(|name| !is_known(name)) {
            None => Ok(arg),
            Some(name) if name == "." || name.starts_with("L$here$") => {
                Err(error("a procedure cannot use `$`, since scheduling moves its instructions")
                    .with_help("use a label outside the procedure"))
            }
            Some(name) if self.labels.is_defined(&name) => {
                Err(error(format!("the label `{name}` has no address to take"))
                    .with_help("scheduling moves code across the labels in a procedure; only branch to them"))
            }
            Some(name) => Err(select::undeclared(&name)),
        }
    }

    /// Sets `to` to a number or to the value of a symbol.
    pub(super) fn load_constant(
        &mut self,
        constant: &Arg,
        to: Part,
        predicate: Option<Predicate>,
    ) -> Result<(), Message> {
        // The first of two steps must not change the predicate.
        let word = if predicate.is_some() { self.variable(1) } else { to };
        if let Arg::Number(number) = *constant {
            let insts = self.selector.constant(&self.function, word, number);
            insts.iter().flatten().for_each(|inst| self.warn_of_reserved(inst));
            self.push_all(insts)?;
        } else {
            let args = [constant.clone(), Arg::Register(word)];
            ["mvkl", "mvkh"].into_iter().try_for_each(|half| self.emit(half, &args, None))?;
        }
        if word == to { Ok(()) } else { self.emit("mv", &[Arg::Register(word), Arg::Register(to)], predicate) }
    }

    /// Adds the instruction, with whatever its operands need around it.
    pub(super) fn emit(&mut self, mnemonic: &str, args: &[Arg], predicate: Option<Predicate>) -> Result<(), Message> {
        let mut args = args.to_vec();
        let stand_ins = self.stand_ins(&mut args);
        let (inst, update) = match self.select(mnemonic, &args) {
            Ok(inst) => (inst, None),
            Err(_) if self.needs_wrapping_sum(&args) => {
                return Err(error(format!(
                    "no `{}` holds this offset, and an addition in its place would not wrap",
                    self.line.word
                ))
                .with_help("move a pointer of `.circ` with `ADDAB`, which wraps, or count the offset in elements"));
            }
            Err(message) => {
                let update = self.add_offset(&mut args, predicate).ok_or(message)?;
                (self.select(mnemonic, &args)?, update)
            }
        };
        let mut inst = self.guarded(inst, predicate)?;
        self.promises.apply(&mut inst);
        self.refuse_race(&inst)?;
        if select::is_tagged(self.context.machine, &inst, "status") {
            self.wait_for_status()?;
        }
        let (mut before, mut after) = (stand_ins.clone(), stand_ins);
        before.retain(|&(stand_in, _)| inst.inputs().any(|operand| operand.part.overlaps(stand_in)));
        after.retain(|&(stand_in, _)| inst.outputs().any(|operand| operand.part.overlaps(stand_in)));
        before.into_iter().try_for_each(|(stand_in, part)| self.copy(stand_in, part))?;
        self.warn_of_reserved(&inst);
        self.push(inst);
        update.into_iter().chain(after).try_for_each(|(stand_in, part)| self.copy(part, stand_in))
    }

    /// Lets a cycle pass after every earlier result has landed, since a status bit is set that much later.
    pub(super) fn wait_for_status(&mut self) -> Result<(), Message> {
        self.push_all(self.selector.encode(&self.function, "nop", &[]).map(Some))
    }

    /// Warns if the source itself writes a reserved register. It may keep a variable there, so the write stays.
    fn warn_of_reserved(&mut self, inst: &Inst) {
        let mut written = inst.outputs().filter_map(|output| self.function.register(output.part));
        if let Some(register) = written.find(|&register| self.context.abi.is_untouchable(register)) {
            let name = self.context.machine.registers.name(register).unwrap_or_default();
            let message = Message::new(Severity::Warning, format!("{name} is reserved, but the source writes it"));
            self.say(
                message.with_help("the write stays, and nothing restores it; for a scratch value, use a variable"),
            );
        }
    }

    /// Whether `args` hold a circular pointer with an offset in bytes, which [`Self::add_offset`] must leave alone.
    fn needs_wrapping_sum(&self, args: &[Arg]) -> bool {
        let counts_bytes = |offset: &Offset| match *offset {
            Offset::Bytes(bytes) => bytes != 0,
            Offset::Index { is_scaled, .. } => !is_scaled,
            Offset::Symbol(_) => false,
        };
        args.iter().any(|arg| matches!(arg, Arg::Address(at) if counts_bytes(&at.offset) && self.is_circular(at.base)))
    }

    /// Replaces two registers that are no pair, and the target of a load that also updates it as its pointer.
    fn stand_ins(&mut self, args: &mut [Arg]) -> Vec<StandIn> {
        let mut stand_ins = Vec::new();
        if let [Arg::Address(address), Arg::Register(to)] = args {
            let register = |part| self.function.register(part);
            let is_pointer =
                |part| part == address.base || register(part).is_some_and(|own| register(address.base) == Some(own));
            if address.update != Update::Never && select::halves(*to).any(is_pointer) {
                let data = self.variable(to.lanes);
                stand_ins.extend(select::halves(data).zip(select::halves(std::mem::replace(to, data))));
            }
        }
        for arg in args {
            if let Arg::Halves(high, low) = *arg {
                let pair = self.variable(2);
                stand_ins.extend(select::halves(pair).zip([low, high]));
                *arg = Arg::Register(pair);
            }
        }
        stand_ins
    }

    /// The instruction, after any that put its constants in registers.
    pub(super) fn select(&mut self, mnemonic: &str, args: &[Arg]) -> Result<Inst, Message> {
        self.open_block();
        let (selector, abi, block, mut before) = (self.selector, &self.context.abi, self.block, Vec::new());
        let known = &mut self.constants.0;
        let inst = selector.select(&mut self.function, mnemonic, args, |function, number| {
            if let Some(&part) = known.get(&(block, number)) {
                return Some(part);
            }
            let part = abi.variable(function, 1);
            before.extend(selector.constant(function, part, number)?);
            known.insert((block, number), part);
            Some(part)
        });
        self.push_all(Some(before))?;
        inst.ok_or_else(|| self.no_form(mnemonic))
    }

    /// Takes out of an address the offset in bytes that its access cannot scale, and emits an addition instead.
    /// The result stands in for the pointer, if that is to be updated. `None` if there is no such offset.
    fn add_offset(&mut self, args: &mut [Arg], predicate: Option<Predicate>) -> Option<Option<StandIn>> {
        let address = args.iter_mut().find_map(|arg| if let Arg::Address(own) = arg { Some(own) } else { None })?;
        let Address { base, update, .. } = *address;
        let (operation, amount) = match address.offset {
            _ if self.is_circular(base) => return None,
            Offset::Bytes(bytes) => ("add", Arg::Number(bytes)),
            Offset::Index { index, is_scaled: false, is_negative: false } => ("add", Arg::Register(index)),
            Offset::Index { index, is_scaled: false, is_negative: true } => ("sub", Arg::Register(index)),
            _ => return None,
        };
        let (moved, updates) = (self.variable(1), update != Update::Never);
        *address = Address::at(if update == Update::After { base } else { moved }, 0);
        let predicate = predicate.filter(|_| updates);
        if predicate.is_some() {
            self.copy(moved, base).ok()?;
        }
        self.emit(operation, &[Arg::Register(base), amount, Arg::Register(moved)], predicate).ok()?;
        Some(updates.then_some((moved, base)))
    }

    /// Refuses `||` where running in parallel and running in order differ.
    fn refuse_race(&mut self, inst: &Inst) -> Result<(), Message> {
        let predicate = |inst: &Inst| Some((inst.guard?.negated, inst.operands.last()?.part));
        let is_race = |earlier: &Inst| {
            let writes = |part: Part| earlier.outputs().any(|operand| operand.part.overlaps(part));
            let exclude = predicate(earlier)
                .zip(predicate(inst))
                .is_some_and(|((one, part), (other, same))| one != other && part == same && !writes(part));
            !exclude && inst.inputs().any(|operand| operand.role != Role::Merge && writes(operand.part))
        };
        if !self.line.parallel.is_empty() && self.parallel.iter().rev().take(8).any(is_race) {
            return Err(error("this instruction reads what the one in parallel with it writes").with_help(
                "a procedure runs in order: take away the `||`, and use a second variable for the old value",
            ));
        }
        self.parallel.push(inst.clone());
        Ok(())
    }

    pub(super) fn no_form(&self, mnemonic: &str) -> Message {
        let machine = self.context.machine;
        let forms = select::forms(machine, mnemonic).unwrap_or_default().iter().copied();
        error(format!("`{}` has no form with the operands `{}`", self.line.word, self.line.list().join(", ")))
            .with_help(select::usage(machine, forms))
    }
}
