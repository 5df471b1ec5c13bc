//! A function as text, for people who are debugging.

use std::fmt::{Display, Formatter, Result};

use super::{Flow, Function, Inst, Origin, Part, Role};

impl Function<'_> {
    /// How messages name `part`: by its register if it has one.
    pub(crate) fn describe(&self, part: Part) -> String {
        match self.register_name(part) {
            Some(name) => name.to_owned(),
            None if part == self.whole(part.value) => format!("{:?}", part.value),
            None => format!("{:?}[{:?}]", part.value, part.range()),
        }
    }

    fn fmt_inst(&self, inst: &Inst, out: &mut Formatter<'_>) -> Result {
        match inst.origin {
            Origin::Source(id) => write!(out, "{id:?} ")?,
            Origin::Added(reason) => write!(out, "({reason:?}) ")?,
        }
        write!(out, "{}", self.machine.classes.get(inst.class.index()).map_or("?", |class| &class.name))?;
        for operand in &inst.operands {
            let mark = match operand.role {
                Role::Read => "",
                Role::Guard if inst.guard.is_some_and(|guard| guard.negated) => "unless ",
                Role::Guard => "if ",
                Role::Write => "=",
                Role::Merge => "?=",
                Role::Modify => "+=",
                Role::Clobber => "!",
            };
            write!(out, " {mark}{}", self.describe(operand.part))?;
        }
        match inst.flow {
            Flow::Branch { target, .. } => writeln!(out, " -> {target:?}"),
            _ => writeln!(out),
        }
    }
}

impl Display for Function<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        for (id, block) in self.layout().filter_map(|id| Some((id, self.blocks.get(id)?))) {
            match block.cycles {
                Some(cycles) => writeln!(out, "{id:?}: {cycles} cycles")?,
                None => writeln!(out, "{id:?}:")?,
            }
            for inst in &block.insts {
                let cycle = block.cycles.map(|_| inst.cycle.to_string()).unwrap_or_default();
                write!(out, "{cycle:>5}  ")?;
                self.fmt_inst(inst, out)?;
            }
        }
        Ok(())
    }
}

impl Display for Origin {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        match self {
            Self::Source(id) => write!(out, "instruction {}", id.index()),
            Self::Added(reason) => write!(out, "an added instruction ({reason:?})"),
        }
    }
}
