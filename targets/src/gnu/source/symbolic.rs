//! Symbolic registers: `x<sum>` or `v<row>.4s` names a value, and leaves the choice of its register to us.
//!
//! The letters before the bracket say what kind of register it is, and how much of it is meant, as they do before a
//! number. A name holds for one routine. Each gets units beyond the machine's own, so the analyses need not know of it.

use pipewright_mdl::{RegUnit, Register};
use rustc_hash::FxHashMap;

use super::symbols::Meaning;
use super::{ItemId, Kind, Routine, Source, ids};
use crate::Message;
use crate::gnu::registers::{Core, Name};

/// Where the numbers of symbolic registers start, so that no list runs on from a real register into one.
pub(crate) const NUMBERS: usize = 1 << 10;

/// The symbolic register that `text` starts with.
pub(crate) fn leading(text: &str) -> Option<&str> {
    let kind = text.find(|letter: char| !letter.is_ascii_alphabetic()).filter(|&length| (1..=2).contains(&length))?;
    let inside = text[kind..].strip_prefix('<')?;
    let name = inside.find(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_').filter(|&end| end > 0)?;
    inside[name..].starts_with('>').then(|| &text[..kind + name + 2])
}

/// The symbolic registers in `text`, each with the text before it.
pub(crate) fn all(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.match_indices('<').filter_map(|(bracket, _)| {
        let before = text[..bracket].trim_end_matches(crate::gnu::words::is_symbol_char);
        Some((before, leading(&text[before.len()..])?))
    })
}

/// Gives each symbolic register of each routine its units.
pub(super) fn assign(core: &Core<'_>, source: &mut Source<'_>) -> Result<(), Message> {
    for code in source.routines.iter().filter(|_| !core.symbolic.is_empty()).map(|routine| routine.code.clone()) {
        let instructions = ids(code.clone()).filter(|&id| source.items[id].kind == Kind::Instruction);
        let mut uses: Vec<(ItemId, &str, &str)> = instructions
            .flat_map(|id| all(source.items[id].operands).map(move |(before, name)| (id, before, name)))
            .collect();
        // The members of a list have to be neighbours, so they choose first.
        uses.sort_by_key(|(_, before, _)| before.rfind('{') <= before.rfind('}'));
        let mut free: Vec<_> = core.banks.iter().map(|bank| bank.symbolic).collect();
        let mut given: FxHashMap<(&str, usize, u8), RegUnit> = FxHashMap::default();
        for (id, before, spelled) in uses {
            let refuse = |text: String, help: &str| Message::error(source.items[id].line, text).with_help(help);
            let (kind, name) = spelled.split_once('<').unwrap_or_default();
            let like = core.named(&format!("{kind}1"));
            let bank = like.and_then(|like| core.banks.iter().position(|own| own.units.contains(like.register.first)));
            let Some((like, bank)) = like.zip(bank) else {
                let text = format!("`{spelled}` is no symbolic register: `{kind}1` is no register");
                return Err(refuse(text, "start it with the letter that a register of its kind has before its number"));
            };
            let (lanes, size) = (like.register.lanes, core.banks[bank].units.len());
            let start = core.banks[bank].symbolic.iter().next().map_or(0, RegUnit::index);
            // A register is aligned as a real one is, and a list ends within the copy of the bank that it starts in.
            let room = if before.ends_with('{') { 4 * usize::from(lanes) } else { 0 };
            let fits = |unit: &RegUnit| {
                let offset = unit.index() - start;
                offset.is_multiple_of(lanes.into()) && offset % size + room <= size
            };
            let first = given.get(&(name, bank, lanes)).copied().or_else(|| free[bank].iter().find(fits));
            let first = first.ok_or_else(|| {
                let text = format!("this function has too many symbolic registers for `{spelled}`");
                refuse(text, "use a name again once its value is dead")
            })?;
            let register = Register { first, lanes };
            given.insert((name, bank, lanes), first);
            free[bank] = free[bank].iter().filter(|unit| unit.0 >= first.plus(lanes).0).collect();
            source.symbols.name_symbolic(spelled, code.start, Meaning::Register(Name { register, ..like }));
        }
    }
    Ok(())
}

/// An error if `routine`, which is to be written as it came, has a symbolic register. No assembler would take that.
pub(crate) fn unassigned(core: &Core<'_>, source: &Source<'_>, routine: &Routine) -> Option<Message> {
    let items = ids(routine.code.clone()).filter(|_| !core.symbolic.is_empty()).map(|id| &source[id]);
    let mut uses = items
        .filter(|item| item.kind == Kind::Instruction)
        .filter_map(|item| Some((item.line, all(item.operands).next()?.1)));
    let (line, name) = uses.next()?;
    let help = "mend what is said of its function. A call, a list of general registers and an unknown instruction need real ones";
    Some(
        Message::error(line, format!("`{name}` gets no register, since its function is not scheduled")).with_help(help),
    )
}
