//! Collects the forms of each mnemonic, and refuses those that nothing tells apart.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::Lowering;
use crate::compile::diagnostic::{Outcome, Problem};
use crate::compile::expand::{self, Draft, Effects, Part};
use crate::compile::limits::MAX_ENTRIES;
use crate::compile::resolve::Scope;
use crate::compile::sources::Span;
use crate::{ClassId, Direction, Field, FieldKind, Form, FormId, Mnemonic, Packed, Piece, RegClassId, Side};

#[derive(Default)]
pub struct Forms {
    all: Vec<Form>,
    /// By [`FormId`], the number of its look and the place of its template.
    looks: Vec<(usize, Span)>,
    look_numbers: FxHashMap<Look, usize>,
    /// Each mnemonic's forms, and where each look was first declared for it.
    mnemonics: BTreeMap<String, (Vec<FormId>, FxHashMap<usize, Span>)>,
}

/// All that tells a form from the others of its mnemonic.
#[derive(PartialEq, Eq, Hash)]
struct Look {
    side: Option<Side>,
    /// The literals in lower case and without white space, and a line break for each field.
    text: String,
    accepted: Vec<FieldKind>,
    spellings: BTreeSet<String>,
}

impl<'a> Lowering<'_, 'a> {
    pub(super) fn form(&mut self, draft: &Draft<'a>, effects: Effects, class: ClassId) -> Outcome<FormId> {
        let (scope, look) = (self.scope, self.look(draft, class));
        let span = draft.nodes[0].case.map_or(draft.mnemonic.span, |case| case.span);
        let name = &scope.insns[draft.insn].name.value;
        scope.budget.spend(span, draft.size() + (look.text.len() + name.len()) / 4)?;
        let env = draft.env(scope);
        let fields = draft
            .fields
            .iter()
            .map(|slot| Ok(Field { port: self.ports.id(&env, slot.name)?, kind: slot.kind.clone() }));
        let Effects { results, difference, memory, control, swaps, early, reach, sizes } = effects;
        let forms = &mut self.forms;
        forms.all.push(Form {
            name: name.clone().into(),
            class,
            template: template(&draft.parts).into(),
            fields: fields.collect::<Outcome<_>>()?,
            results: results.into(),
            difference,
            memory,
            control,
            swaps,
            tags: draft.tags.iter().map(|&tag| tag.to_owned().into()).collect(),
            early,
            reach,
            sizes: sizes.into(),
        });
        let next = forms.look_numbers.len();
        forms.looks.push((*forms.look_numbers.entry(look).or_insert(next), span));
        if forms.is_full() { Err(scope.too_many("forms", span)) } else { Ok(FormId(forms.all.len() as u16 - 1)) }
    }

    fn look(&self, draft: &Draft<'a>, class: ClassId) -> Look {
        let mut look = Look { side: draft.side, text: String::new(), accepted: Vec::new(), spellings: BTreeSet::new() };
        for part in &draft.parts {
            match *part {
                Part::Literal(text) => text.split_ascii_whitespace().for_each(|word| look.text += word),
                Part::Field(position) => {
                    let mut kind = draft.fields[usize::from(position)].kind.clone();
                    if let FieldKind::Register(_, direction) | FieldKind::List { direction, .. } = &mut kind {
                        *direction = Direction::In;
                    }
                    look.text.push('\n');
                    look.accepted.push(kind);
                }
                Part::Unit if look.spellings.is_empty() => {
                    let ways = self.classes.reservation(class).alternatives.iter();
                    look.spellings = ways.map(|way| way.spelling(&self.scope.units.table)).collect();
                }
                Part::Unit => {}
            }
        }
        look.text.make_ascii_lowercase();
        look
    }
}

impl Forms {
    pub fn is_full(&self) -> bool {
        self.all.len() > MAX_ENTRIES || self.mnemonics.len() > MAX_ENTRIES
    }

    /// Adds `forms` to those of `mnemonic`.
    pub fn enter(&mut self, scope: &Scope<'_>, mnemonic: &expand::Mnemonic<'_>, forms: &[FormId]) -> Outcome<()> {
        scope.budget.spend(mnemonic.span, 4 + 2 * forms.len())?;
        let (own, declared) = self.mnemonics.entry(mnemonic.text.clone()).or_default();
        for &form in forms {
            let (look, span) = self.looks[form.index()];
            if let Some(first) = declared.insert(look, span) {
                let problem = Problem::error(span, format!("ambiguous forms of `{}`", mnemonic.text));
                return Err(scope.reporter.report(match first == span {
                    true => problem.label("this gives two forms that accept the same text"),
                    false => problem.label("this accepts the same text").related(first, "as this"),
                }));
            }
            own.push(form);
        }
        if self.is_full() { Err(scope.too_many("mnemonics", mnemonic.span)) } else { Ok(()) }
    }

    /// The class of each operand that is a register or a list of them.
    pub fn operand_classes(&self) -> BTreeSet<RegClassId> {
        let class = |field: &Field| match field.kind {
            FieldKind::Register(class, _) | FieldKind::List { class, .. } => Some(class),
            _ => None,
        };
        self.all.iter().flat_map(|form| form.fields.iter()).filter_map(class).collect()
    }

    pub fn finish(self) -> (Packed<Mnemonic>, Packed<Form>) {
        let mnemonics =
            self.mnemonics.into_iter().map(|(name, (forms, _))| Mnemonic { name: name.into(), forms: forms.into() });
        (mnemonics.collect(), self.all.into())
    }
}

/// `parts`, with neighbouring literals joined.
fn template(parts: &[Part<'_>]) -> Vec<Piece> {
    let mut pieces = Vec::with_capacity(parts.len());
    for &part in parts {
        match (part, pieces.last_mut()) {
            (Part::Literal(text), Some(Piece::Literal(last))) => *last.to_mut() += text,
            (Part::Literal(text), _) => pieces.push(Piece::Literal(text.to_owned().into())),
            (Part::Field(position), _) => pieces.push(Piece::Field(position)),
            (Part::Unit, _) => pieces.push(Piece::Unit),
        }
    }
    pieces
}
