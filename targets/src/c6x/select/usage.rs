//! What to tell the author of an instruction that does not exist.

use pipewright::Machine;
use pipewright_mdl::{FieldKind, FormId, Piece};

use crate::Message;
use crate::c6x::error;
use crate::c6x::text::Line;

/// What the C66x adds. No shipped core has these, so they are known only for the sake of a message.
const C66X: &str = "ccmatmpy ccmatmpyr1 ccmpy32r1 cmatmpy cmatmpyr1 cmpy32r1 cmpysp crot270 crot90 dadd dadd2 daddsp dapys2 \
    davg2 davgnr2 davgnru4 davgu4 dccmpy dccmpyr1 dcmpeq2 dcmpeq4 dcmpgt2 dcmpgtu4 dcmpy dcmpyr1 dcrot270 dcrot90 ddotp4h \
    ddotpsu4h dinthsp dinthspu dintsp dintspu dmax2 dmaxu4 dmin2 dminu4 dmpy2 dmpysp dmpysu4 dmpyu2 dmpyu4 dmvd dotp4h \
    dotpsu4h dpackh2 dpackh4 dpackhl2 dpackl2 dpackl4 dpacklh2 dpacklh4 dsadd dsadd2 dshl dshl2 dshr dshr2 dshru dshru2 \
    dsmpy2 dspacku4 dspint dspinth dssub dssub2 dsub dsub2 dsubsp dxpnd2 dxpnd4 fadddp faddsp fmpydp fsubdp fsubsp land \
    landn lor mfence mpyu2 qmpy32 qmpysp qsmpy32r1 shl2 unpkbu4 unpkh2 unpkhu2";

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
        None if C66X.split_ascii_whitespace().any(|own| own == mnemonic) => {
            Err(error(format!("`{word}` is an instruction of the C66x, which `{core}` does not have"))
                .with_help("write it with narrower instructions, or add it to a description that extends this one"))
        }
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
