//! Prints a scheduled function.

use pipewright_mdl::{Argument, Control, Expression, Mark};

use super::{read, statements};
use crate::Error;
use crate::code::{Block, BlockId, Flow, Function, Inst, Role, Test};

impl Function<'_> {
    /// The instructions of a result as assembly, with a label at each block that is branched to. Each label starts with
    /// `prefix`, such as `.Lmain_`. On an exposed pipeline there are packets and NOPs too.
    ///
    /// # Errors
    ///
    /// If an instruction was built by its class and not from text, or a value has no register.
    pub fn assembly(&self, prefix: &str) -> Result<String, Error> {
        let marked = |mark: Mark, default: &'static str| self.machine.isa.mark(mark).unwrap_or(default);
        let mut is_target = index_vec::index_vec![false; self.blocks.len()];
        for inst in self.insts() {
            if let Flow::Branch { target, .. } = inst.flow {
                is_target.get_mut(target).into_iter().for_each(|own| *own = true);
            }
        }
        let mut text = String::new();
        for (id, block) in self.layout().map(|id| (id, &self[id])) {
            text.extend(is_target[id].then(|| format!("{}:\n", label(prefix, id))));
            if !self.machine.is_exposed() {
                block
                    .insts
                    .iter()
                    .try_for_each(|inst| self.line(block, inst, prefix).map(|line| text += &format!("\t{line}\n")))?;
                continue;
            }
            for packet in block.packets() {
                // What controls the loop buffer has to come first.
                let mut members: Vec<&Inst> = packet.iter().collect();
                members.sort_by_key(|inst| !matches!(inst.flow, Flow::LoopStart | Flow::LoopEnd));
                let lines =
                    members.into_iter().map(|inst| self.line(block, inst, prefix)).collect::<Result<Vec<_>, _>>()?;
                let lines = if lines.is_empty() { vec![marked(Mark::Nop, "nop").to_owned()] } else { lines };
                let [start, end] = [Mark::PacketStart, Mark::PacketEnd].map(|mark| self.machine.isa.mark(mark));
                let parallel = marked(Mark::Parallel, if start.or(end).is_some() { "" } else { "||" });
                let lines = [format!("\t{}", lines.join(&format!("\n{parallel}\t")))];
                text.extend(start.into_iter().chain([&*lines[0]]).chain(end).flat_map(|line| [line, "\n"]));
            }
        }
        Ok(text)
    }

    /// `inst` of `block`, with the fields filled in that depend on the layout.
    fn line(&self, block: &Block, inst: &Inst, prefix: &str) -> Result<String, Error> {
        let malformed = |reason| Error::Malformed { inst: inst.origin, reason };
        let mut statement = statements::statement(inst).ok_or(malformed("it was not built from text"))?.clone();
        if inst.operands.iter().any(|operand| self.register(operand.part).is_none()) {
            return Err(malformed("a value has no register yet"));
        }
        let replay = |block: &Block| block.pipelined.as_ref()?.replay;
        let fields = match (&inst.flow, replay(block), block.next.and_then(|next| replay(self.blocks.get(next)?))) {
            (&Flow::Branch { target, .. }, ..) => vec![label(prefix, target)],
            (Flow::LoopStart, _, Some(next)) => vec![next.interval.to_string()],
            (Flow::LoopEnd, Some(own), _) => {
                vec![(own.resume / own.interval).to_string(), (own.resume % own.interval).to_string()]
            }
            _ => Vec::new(),
        };
        let first = if let Control::Branch { target, .. } = self.machine[statement.form].control { target } else { 0 };
        for (argument, text) in statement.arguments.iter_mut().skip(first.into()).zip(fields) {
            *argument = Argument::Expression(Expression { text, value: None });
        }
        let (predicate, suffix) = match inst.guard.map(|guard| (guard.test, guard.negated)) {
            None => (String::new(), ""),
            Some((Test::Code(code), negated)) => {
                let condition = read::conditions(self.machine).nth(code.into());
                (
                    String::new(),
                    condition.ok_or(malformed("the description has no such condition"))?.0[usize::from(negated)],
                )
            }
            Some((_, negated)) => {
                let tested = inst.operands.iter().find(|operand| operand.role == Role::Guard);
                let name = tested
                    .and_then(|operand| self.register_name(operand.part))
                    .ok_or(malformed("it has no predicate"))?;
                (format!("[{}{name}] ", if negated { "!" } else { "" }), "")
            }
        };
        let mnemonic = &self.machine.isa.mnemonics[usize::from(statement.mnemonic)].name;
        Ok(format!("{predicate}{mnemonic}{suffix} {}", statements::print(self, inst, &statement)).trim_end().to_owned())
    }
}

fn label(prefix: &str, block: BlockId) -> String {
    format!("{prefix}{}", block.index())
}
