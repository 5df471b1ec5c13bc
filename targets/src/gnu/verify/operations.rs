//! Names for what instructions compute, whichever registers they use.

use index_vec::IndexVec;
use pipewright::code::{InstId, Operand, Origin, Space};
use pipewright_mdl::Argument;
use rustc_hash::FxHashMap;

use crate::gnu::body::{Op, Text};
use crate::gnu::write::reach::sizes;
use crate::gnu::{Context, decode, registers};
use crate::instruction;

/// Stands for a register of an address while an instruction is printed. No source has it.
const ADDRESS: &str = "\u{1}";

/// The operations of both versions. The checker takes two instructions with one id to compute the same.
#[derive(Default)]
pub(super) struct Operations {
    ids: FxHashMap<String, InstId>,
    /// The mnemonic of the first instruction that had each id.
    mnemonics: IndexVec<InstId, String>,
}

impl Operations {
    pub fn id(&mut self, name: String, mnemonic: &str) -> Origin {
        Origin::Source(*self.ids.entry(name).or_insert_with(|| self.mnemonics.push(mnemonic.to_owned())))
    }

    pub fn text(&self, origin: Origin) -> &str {
        if let Origin::Source(id) = origin { &self.mnemonics[id] } else { "" }
    }
}

/// The kind of register that `operand` is, and how much of it is meant.
pub(super) fn view(Context { core, .. }: Context<'_>, operand: &Operand) -> String {
    let bank = core.bank_of(registers::first(operand.part)).map(|bank| bank.class.index());
    format!("<{bank:?}:{}>", decode::bytes(core, operand))
}

/// The text of `op` without its condition, the numbers of its registers, and an address that its formula tells.
pub(super) fn name(context: Context<'_>, op: &Op) -> String {
    let (Context { core, source, .. }, inst) = (context, &op.inst);
    let (Text::Spelled(spelling), Some(statement)) = (&op.text, instruction::statement(inst)) else {
        let item = &source[op.item];
        return [item.name, " ", &item.operands.replace([' ', '\t'], "")].concat();
    };
    let mut statement = statement.clone();
    let literal = inst.memory.as_ref().filter(|access| access.space == Space::Constant);
    for argument in &mut statement.arguments {
        if let Argument::Expression(expression) = argument {
            // A literal may have been copied to a nearer place, and then only its contents are the same.
            let contents = literal.and_then(|access| sizes::loaded(context, op.item, &expression.text, access.bytes));
            if let Some(contents) = contents {
                return format!(
                    "{} {:?} {contents}",
                    core.quirks.meaning(spelling),
                    inst.operands.first().map(|first| view(context, first))
                );
            }
            expression.text =
                expression.value.map_or_else(|| expression.text.replace([' ', '\t'], ""), |value| value.to_string());
        }
    }
    let address = inst.memory.as_ref().and_then(|access| access.address.as_ref());
    let show = |&position: &u8| match address.is_some_and(|address| address.operands().any(|own| own == position)) {
        true => ADDRESS.to_owned(),
        false => view(context, &inst.operands[usize::from(position)]),
    };
    let printed = core.machine.print(&statement, 0, show);
    let data = printed
        .split_once(ADDRESS)
        .and_then(|(before, _)| before.rsplit_once(", "))
        .map_or(&*printed, |(data, _)| data);
    let label = op.label.map_or("", |label| source[label].name);
    format!("{} {data} {label}", core.quirks.meaning(spelling))
}
