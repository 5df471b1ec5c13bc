//! What to tell the author of an instruction that does not exist.

use pipewright::Machine;
use pipewright_mdl::{FieldKind, FormId, Piece};

use crate::Message;
use crate::c6x::error;
use crate::c6x::text::Line;

/// The most forms that a message shows.
const MAX_FORMS: usize = 4;

/// The forms of the mnemonic of `line`, of which there is at least one.
pub(in crate::c6x) fn require<'m>(machine: &'m Machine, line: &Line) -> Result<&'m [FormId], Message> {
    let (word, core) = (&line.word, &machine.name);
    let lacks = || error(format!("`{core}` has no `{word}` instruction"));
    let mnemonic = line.keyword();
    let is_c67x =
        ["sp", "dp", "spu", "dpu", "spint", "dpint", "trunc", "mpyi", "mpyid"].map(|end| mnemonic.ends_with(end));
    match super::forms(machine, word) {
        Some([]) => Err(lacks().with_help("use a target that has it")),
        Some(forms) => Ok(forms),
        None if super::forms(machine, &line.label).is_some() => {
            Err(error(format!("`{}` starts in column 1, so it is a label", line.label)).with_help("indent the line"))
        }
        None if word.is_empty() => Err(error(format!("expected an instruction, and found `{line}`"))
            .with_help("a comment starts with `;`, or with `*` in column 1")),
        None if is_c67x.contains(&true) && super::forms(machine, "addsp").is_none() => {
            Err(lacks().with_help("floating point and `MPYI` need `--target c674x`"))
        }
        None => {
            Err(lacks().with_help("look for a misspelling; a label starts in column 1, and a macro is defined first"))
        }
    }
}

/// A sentence that shows the operands which `forms` take.
pub(in crate::c6x) fn usage(machine: &Machine, forms: impl Iterator<Item = FormId>) -> String {
    let mut shapes: Vec<String> = Vec::new();
    for form in forms.map(|form| &machine[form]) {
        let piece = |piece: &Piece| match piece {
            Piece::Literal(text) => text.to_string(),
            Piece::Unit => String::new(),
            Piece::Field(field) => match form.fields[usize::from(*field)].kind {
                FieldKind::Register(class, _) if machine[class].lanes > 1 => "hi:lo".into(),
                FieldKind::Number { min, max, .. } => format!("{min}..{max}"),
                FieldKind::Expression => "expression".into(),
                FieldKind::Word(_) => "control register".into(),
                _ => "reg".into(),
            },
        };
        let shape = format!("`{}`", form.template.iter().map(piece).collect::<String>().trim_ascii());
        if !shapes.contains(&shape) {
            shapes.push(shape);
        }
    }
    let more = if shapes.len() > MAX_FORMS { ", among others" } else { "" };
    shapes.truncate(MAX_FORMS);
    format!("it takes {}{more}", shapes.join(" or "))
}
