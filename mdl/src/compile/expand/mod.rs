//! From an `insn` to its forms: one for each mnemonic, side, operand case and list length.

mod effects;
mod evaluate;
mod formulas;
mod mnemonics;
mod operands;
mod reservations;

use std::ops::Range;

pub use self::effects::Effects;
pub use self::evaluate::Env;
use self::evaluate::Subject;
pub use self::mnemonics::{Mnemonic, mnemonics};
pub use self::operands::drafts;
pub use self::reservations::{Way, Ways};
use super::resolve::{InsnId, Scope};
use super::syntax::ast::Case;
use crate::{FieldKind, Side};

/// A form in the making.
#[derive(Clone)]
pub struct Draft<'a> {
    pub insn: InsnId,
    pub side: Option<Side>,
    pub mnemonic: &'a Mnemonic<'a>,
    pub parts: Vec<Part<'a>>,
    pub fields: Vec<Slot<'a>>,
    /// The tree of the cases taken, in the order of the text. The whole template comes first.
    pub nodes: Vec<Node<'a>>,
    pub tags: Vec<&'a str>,
    /// The parameters of every `operand` used, with their values.
    arguments: Vec<(&'a str, i64)>,
    /// The words and the labels that the cases taken have brought with them.
    words: usize,
}

/// A piece of a template.
#[derive(Clone, Copy)]
pub enum Part<'a> {
    Literal(&'a str),
    Field(u8),
    Unit,
}

/// A field, with the name of the nearest operand that has one.
#[derive(Clone)]
pub struct Slot<'a> {
    pub name: Option<&'a str>,
    pub kind: FieldKind,
}

/// An operand, or a part of one.
#[derive(Clone, Copy)]
pub struct Node<'a> {
    pub name: Option<&'a str>,
    /// `None` for an implied register.
    pub case: Option<&'a Case>,
    parent: Option<usize>,
    frame: Frame,
    first_field: usize,
    end_field: usize,
}

/// What `[s]` and parameters mean in the text of a case.
#[derive(Clone, Copy)]
struct Frame {
    side: Option<Side>,
    /// The bounds of a stretch of [`Draft::arguments`].
    arguments: (usize, usize),
}

impl<'a> Draft<'a> {
    /// For expressions that belong to the form as a whole.
    pub fn env<'e>(&'e self, scope: &'e Scope<'a>) -> Env<'e, 'a> {
        Env { scope, draft: self, side: self.side, node: None, arguments: &[], subject: Subject::Values }
    }

    fn env_in<'e>(&'e self, scope: &'e Scope<'a>, frame: Frame, node: Option<usize>) -> Env<'e, 'a> {
        let arguments = &self.arguments[frame.arguments.0..frame.arguments.1];
        Env { scope, draft: self, side: frame.side, node, arguments, subject: Subject::Values }
    }

    /// For the expressions of one case, or without a `node` for those of the whole form.
    fn env_at<'e>(&'e self, scope: &'e Scope<'a>, node: Option<usize>) -> Env<'e, 'a> {
        node.map_or(self.env(scope), |index| self.env_in(scope, self.nodes[index].frame, node))
    }

    pub fn labels(&self) -> impl Iterator<Item = &'a str> {
        let own = self.mnemonic.attributes.iter().filter(|(_, value)| value.is_none()).map(|&(name, _)| name);
        own.chain(self.nodes.iter().flat_map(Node::labels))
    }

    /// The fields of the operands that have `selector` as their name or a label, or `None` if no operand has.
    pub fn select(&self, selector: &str) -> Option<Vec<&Slot<'a>>> {
        let mut selected = None;
        for node in &self.nodes {
            if node.name == Some(selector) || node.has_label(selector) {
                selected.get_or_insert_with(Vec::new).extend(&self.fields[node.fields()]);
            }
        }
        selected
    }

    /// Whether `node` is `ancestor` or a part of it.
    fn is_within(&self, node: usize, ancestor: usize) -> bool {
        std::iter::successors(Some(node), |&node| self.nodes[node].parent).any(|node| node == ancestor)
    }

    /// How messages refer to it.
    pub fn title(&self, scope: &Scope<'a>) -> &'a str {
        if self.mnemonic.text.is_empty() { &scope.insns[self.insn].name.value } else { &self.mnemonic.text }
    }
}

impl<'a> Node<'a> {
    pub fn labels(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.case.into_iter().flat_map(|case| &case.labels).map(|label| &*label.value)
    }

    fn has_label(&self, label: &str) -> bool {
        self.case.is_some_and(|case| !case.labels.is_empty() && case.labels.iter().any(|own| own.value == label))
    }

    fn fields(&self) -> Range<usize> {
        self.first_field..self.end_field
    }
}
