//! Multiplies out `v{add,sub}.i{bits = 8,16}`.

use crate::compile::diagnostic::Outcome;
use crate::compile::limits::MAX_ENTRIES;
use crate::compile::resolve::Scope;
use crate::compile::sources::Span;
use crate::compile::syntax::ast::{self, MnemonicPart};

#[derive(Clone)]
pub struct Mnemonic<'a> {
    /// In lower case; empty for a `class`.
    pub text: String,
    /// Variables with their values, and labels. The last of a name holds.
    pub attributes: Vec<(&'a str, Option<i64>)>,
    pub span: Span,
}

/// Those of an `insn`, or a single empty one for a `class`.
pub fn mnemonics<'a>(scope: &Scope<'a>, insn: &'a ast::Insn) -> Outcome<Vec<Mnemonic<'a>>> {
    if insn.is_class() {
        return Ok(vec![Mnemonic::empty(insn.name.span)]);
    }
    let mut all = Vec::new();
    for written in &insn.mnemonics {
        all.extend(expand(scope, written, written.span)?);
    }
    match all.iter().find(|mnemonic| mnemonic.text.is_empty()) {
        Some(empty) => Err(scope.reporter.error(empty.span, "one of these mnemonics is empty")),
        None => Ok(all),
    }
}

/// `span` is that of the outermost mnemonic.
fn expand<'a>(scope: &Scope<'a>, written: &'a ast::Mnemonic, span: Span) -> Outcome<Vec<Mnemonic<'a>>> {
    let mut heads = vec![Mnemonic::empty(span)];
    for part in &written.value {
        let mut tails = Vec::new();
        match part {
            MnemonicPart::Text(text) => tails.push(Mnemonic { text: text.clone(), ..Mnemonic::empty(span) }),
            MnemonicPart::Attributes(attributes) => {
                let attributes = attributes.iter().map(|(name, value)| (&*name.value, *value)).collect();
                tails.push(Mnemonic { attributes, ..Mnemonic::empty(span) });
            }
            MnemonicPart::Options { variable, options } => {
                for option in options {
                    for mut tail in expand(scope, option, span)? {
                        if let Some(variable) = variable {
                            let message = || format!("`{}` needs a number here", variable.value);
                            let value = tail.text.parse().map_err(|_| scope.reporter.error(option.span, message()))?;
                            tail.attributes.push((&variable.value, Some(value)));
                        }
                        tails.push(tail);
                    }
                }
            }
        }
        if heads.len() * tails.len() > MAX_ENTRIES {
            return Err(scope.reporter.error(span, format!("this makes more than {MAX_ENTRIES} mnemonics")));
        }
        let size =
            |all: &[Mnemonic<'_>]| all.iter().map(|one| 4 + one.text.len() + one.attributes.len()).sum::<usize>();
        scope.budget.spend(span, size(&heads) * tails.len() + size(&tails) * heads.len())?;
        heads = heads.iter().flat_map(|head| tails.iter().map(|tail| head.join(tail))).collect();
    }
    Ok(heads)
}

impl Mnemonic<'_> {
    fn empty(span: Span) -> Self {
        Self { text: String::new(), attributes: Vec::new(), span }
    }

    fn join(&self, tail: &Self) -> Self {
        let mut joined = self.clone();
        joined.text += &tail.text;
        joined.attributes.extend(&tail.attributes);
        joined
    }
}
