//! Mnemonics: an operation with a condition, a width and element types.

use pipewright::code::Inst;
use pipewright_mdl::Machine;

use super::condition::Condition;
use super::{legacy, operands};
use crate::gnu::decode::{self, Lexicon, Spelling};
use crate::gnu::words::mentions;

/// The instruction that `mnemonic` and `operands` spell, if the machine has it.
pub(super) fn decode(lexicon: &Lexicon<'_>, mnemonic: &str, operands: &str) -> Option<(Inst, Spelling)> {
    if let Some((mnemonic, operands)) = legacy::spelled_out(mnemonic, operands) {
        return decode(lexicon, &mnemonic, &operands);
    } else if mnemonic.starts_with(['v', 'V']) && !mnemonic.contains('.') {
        // Typed aliases lend the instruction its type: that of the last source, or for a conversion of both sides.
        let types: Vec<&str> = mentions(operands).filter_map(|(name, _)| lexicon.symbols.type_of(name)).collect();
        let lent = if mnemonic.to_ascii_lowercase().starts_with("vcvt") { 2 } else { 1 };
        if !types.is_empty() {
            return decode(
                lexicon,
                &[mnemonic, &types[types.len().saturating_sub(lent)..].concat()].concat(),
                operands,
            );
        }
    }
    let (core, machine) = (lexicon.core, lexicon.core.machine);
    Spelling::readings(mnemonic).find_map(|(spelling, condition)| {
        let names = spelling.mnemonics(machine, condition.is_some());
        let read = |text: &str| names.iter().find_map(|name| machine.read_first(name, text, lexicon));
        let rewritten = || operands::rewritings(lexicon, &spelling.operation, operands);
        // These would be read as they stand, but wrongly or with another timing.
        let is_plain = !operands.contains("asl");
        let statement = names.first().and_then(|_| {
            is_plain.then(|| read(operands)).flatten().or_else(|| rewritten().iter().find_map(|text| read(text)))
        })?;
        let inst = decode::build(core, statement)?;
        Some((condition.into_iter().fold(inst, |inst, condition| condition.apply(core, inst)), spelling))
    })
}

impl Spelling {
    /// `mnemonic`, which has no condition. A demand for the narrow encoding is dropped, since other registers may not
    /// allow it.
    pub(super) fn plain(mnemonic: &str) -> Self {
        let mnemonic = mnemonic.strip_suffix(".if").unwrap_or(mnemonic);
        let (operation, suffixes) = mnemonic.split_at(mnemonic.find('.').unwrap_or(mnemonic.len()));
        Self { operation: operation.to_owned(), suffixes: suffixes.strip_suffix(".n").unwrap_or(suffixes).to_owned() }
    }

    /// The ways to take `mnemonic` apart, the likeliest first: `bls` is a branch, but `lsls` sets the flags.
    /// Divided syntax has the condition before the last letters, as in `ldrgeb`.
    pub(super) fn readings(mnemonic: &str) -> impl Iterator<Item = (Self, Option<Condition>)> {
        let whole = Self::plain(&mnemonic.to_ascii_lowercase());
        let places = [whole.operation.len().saturating_sub(2), 3, 5];
        let own = whole.clone();
        let conditional = places.into_iter().filter_map(move |at| {
            let condition = Condition::read(own.operation.get(at..at + 2)?)?;
            let operation = [&own.operation[..at], &own.operation[at + 2..]].concat();
            Some((Self { operation, suffixes: own.suffixes.clone() }, condition))
        });
        std::iter::once((whole, None)).chain(conditional).map(|(spelling, condition)| (spelling.modern(), condition))
    }

    /// The same under its name in unified syntax, which the assembler takes in either.
    fn modern(self) -> Self {
        let is_old = self.operation.starts_with('f') && self.suffixes.is_empty();
        is_old.then(|| legacy::modern(&self.operation)).flatten().map_or(self, |name| Self::plain(&name))
    }

    /// The description's mnemonics that it may stand for. The assembler takes a more exact type than it needs.
    pub(super) fn mnemonics(&self, machine: &Machine, is_conditional: bool) -> Vec<String> {
        let types = self.suffixes.strip_prefix(".w").unwrap_or(&self.suffixes);
        let mut names = vec![format!("{}{types}", self.operation)];
        if is_conditional {
            names.insert(0, format!("{}.if", names[0]));
        }
        if let Some(element) = types.strip_prefix('.').filter(|element| !element.contains('.')) {
            let bits = element.trim_start_matches(['s', 'u', 'i', 'p', 'f']);
            if element.starts_with(['s', 'u']) {
                names.push(format!("{}.i{bits}", self.operation));
            }
            names.push(format!("{}.{bits}", self.operation));
            if bits != "16" || !matches!(&*self.operation, "vldr" | "vstr") {
                names.push(self.operation.clone());
            }
        }
        if self.operation == "adrl" {
            names.push("adr".into());
        }
        if self.operation == "vmov" && types.is_empty() {
            names.push("vmov.f32".into());
        }
        names.retain(|name| machine.isa.mnemonic(name).is_some());
        names
    }

    /// The mnemonic under `condition`.
    pub(super) fn write(&self, condition: Option<Condition>, is_unified: bool) -> String {
        let operation = &*self.operation;
        let stem = match operation.as_bytes() {
            _ if is_unified || condition.is_none() || operation.starts_with('v') => operation.len(),
            [b'l', b'd', b'r', b'e', b'x', ..] | [b's', b't', b'r', b'e', b'x', ..] => operation.len(),
            [b'l', b'd', b'r' | b'm', ..] | [b's', b't', b'r' | b'm', ..] | [_, _, _, b's'] => 3,
            [b's' | b'u', b'm', _, _, b'l', b's'] => 5,
            _ => operation.len(),
        };
        [&operation[..stem], condition.map_or("", Condition::name), &operation[stem..], &self.suffixes].concat()
    }
}
