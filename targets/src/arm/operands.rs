//! Brings the assembler's other ways to write operands to the one that the description has.

use pipewright_mdl::Register;

use crate::gnu::decode::Lexicon;
use crate::gnu::words::word;

const SHIFTS: [&str; 5] = ["lsl", "asl", "lsr", "asr", "ror"];

/// What `operands` may be short for, the likeliest first.
pub(crate) fn rewritings(lexicon: &Lexicon<'_>, operation: &str, operands: &str) -> Vec<String> {
    let mut fields: Vec<String> = split(operands).map(|field| tidy(lexicon, field)).collect();
    let register = |field: Option<&String>| lexicon.named(field?).map(|name| name.register);
    let first = register(fields.first());
    match operation {
        "ldrd" | "strd" if register(fields.get(1)).is_none() => {
            let next = first.map(|first| Register { first: first.first.plus(1), ..first });
            fields
                .splice(fields.len().min(1)..fields.len().min(1), next.map(|next| lexicon.core.name(next).to_owned()));
        }
        _ if is_structure_access(operation) && fields.first().is_some_and(|list| !list.starts_with('{')) => {
            fields[0] = tidy(lexicon, &format!("{{{}}}", fields[0]));
        }
        _ => {}
    }
    let mut rewritings = vec![fields.join(", ")];
    match operation {
        // These name one register twice when they have an immediate.
        "vcvt" | "vorr" | "vbic" | "vand" | "vorn"
            if first.is_some()
                && first == register(fields.get(1))
                && fields.get(2).is_some_and(|third| third.starts_with('#')) =>
        {
            rewritings.push(fields[1..].join(", "));
        }
        // These have one operand fewer for other reasons than an omitted destination.
        "vmov" | "ldrd" | "strd" => {}
        _ if first.is_some() && fields.len() > 1 => rewritings.push(format!("{}, {}", fields[0], rewritings[0])),
        _ => {}
    }
    rewritings
}

fn is_structure_access(operation: &str) -> bool {
    matches!(operation.as_bytes(), [b'v', b'l', b'd', b'1'..=b'4'] | [b'v', b's', b't', b'1'..=b'4'])
}

/// `text` cut at the commas that no bracket encloses.
fn split(text: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0usize;
    let is_separator = move |character| {
        match character {
            '[' | '{' | '(' => depth += 1,
            ']' | '}' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        character == ',' && depth == 0
    };
    text.split(is_separator).map(str::trim_ascii)
}

fn tidy(lexicon: &Lexicon<'_>, field: &str) -> String {
    if let Some(inside) = field.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
        return list(lexicon, inside).unwrap_or_else(|| field.to_owned());
    }
    if let Some((inside, after)) = field.strip_prefix('[').and_then(|rest| rest.rsplit_once(']')) {
        let parts: Vec<String> = split(inside).map(|part| scalar(lexicon, part)).collect();
        return format!("[{}]{after}", parts.join(", ").replace(", #:", ":"));
    }
    scalar(lexicon, field)
}

/// A register without `+`, or a number or a shift with its `#`. What could be an unknown alias gets none.
fn scalar(lexicon: &Lexicon<'_>, field: &str) -> String {
    let (name, rest) = word(field);
    if let Some(shift) = SHIFTS.iter().find(|shift| name.eq_ignore_ascii_case(shift)).filter(|_| !rest.is_empty()) {
        let amount = rest.trim_ascii_start();
        return format!("{} {}", shift.replace("asl", "lsl"), number(lexicon, amount).as_deref().unwrap_or(amount));
    }
    number(lexicon, field).unwrap_or_else(|| field.trim_start_matches('+').to_owned())
}

fn number(lexicon: &Lexicon<'_>, field: &str) -> Option<String> {
    let is_bare = field.starts_with(':') || lexicon.value(field).is_some();
    field.strip_prefix('$').or(is_bare.then_some(field)).map(|number| format!("#{number}"))
}

/// A list with every register written out: core registers in order, and Q registers as their halves.
fn list(lexicon: &Lexicon<'_>, inside: &str) -> Option<String> {
    let core = lexicon.core;
    let mut members: Vec<(Register, &str)> = Vec::new();
    for range in split(inside) {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        let ((low, lane), (high, _)) = (word(low.trim_ascii()), word(high.trim_ascii()));
        let (low, high) = (lexicon.named(low)?.register, lexicon.named(high)?.register);
        let lanes = low.lanes.min(2);
        if low.lanes != high.lanes || core.general.contains(low.first) != core.general.contains(high.first) {
            return None;
        }
        let starts = (low.first.0..high.first.plus(high.lanes).0).step_by(lanes.into());
        members.extend(starts.map(|first| (Register { first: pipewright_mdl::RegUnit(first), lanes }, lane)));
    }
    if core.general.contains(members.first()?.0.first) {
        members.sort_unstable();
        members.dedup();
    }
    let names: Vec<String> =
        members.into_iter().map(|(register, lane)| format!("{}{lane}", core.name(register))).collect();
    Some(format!("{{{}}}", names.join(", ")))
}
