//! The other ways to write an instruction. Each reaches units or cross paths that the first does not.

use pipewright::Machine;

use super::Arg;

/// Pairs of mnemonics that give the same result when their sources change places.
const MIRRORS: [(&str, &str); 23] = [
    ("cmpgt", "cmplt"),
    ("cmpgtu", "cmpltu"),
    ("cmpgt2", "cmplt2"),
    ("cmpgtu4", "cmpltu4"),
    ("cmpgtsp", "cmpltsp"),
    ("cmpgtdp", "cmpltdp"),
    ("mpysu", "mpyus"),
    ("mpyhsu", "mpyhus"),
    ("mpyhl", "mpylh"),
    ("mpyhlu", "mpylhu"),
    ("mpyhslu", "mpyluhs"),
    ("mpyhuls", "mpylshu"),
    ("smpyhl", "smpylh"),
    ("mpy32su", "mpy32us"),
    ("mpyhi", "mpyih"),
    ("mpyhir", "mpyihr"),
    ("mpyli", "mpyil"),
    ("mpylir", "mpyilr"),
    ("mpysu4", "mpyus4"),
    ("dotpsu4", "dotpus4"),
    ("dotprsu2", "dotprus2"),
    ("dotpnrsu2", "dotpnrus2"),
    ("saddus2", "saddsu2"),
];

/// The mnemonics that add a multiple of their second source to the first, and by what they multiply it.
const STEPS: [(&str, i64); 9] = [
    ("add", 1),
    ("sub", -1),
    ("addab", 1),
    ("subab", -1),
    ("addah", 2),
    ("subah", -2),
    ("addaw", 4),
    ("subaw", -4),
    ("addad", 8),
];

pub(super) type Spelling<'a> = (&'a str, Vec<Arg>);

/// Every spelling of `mnemonic args`. Address arithmetic is plain arithmetic only if no pointer `wraps`.
pub(super) fn all<'a>(machine: &Machine, mnemonic: &'a str, args: &[Arg], wraps: bool) -> Vec<Spelling<'a>> {
    let mut spellings = sums(mnemonic, args, wraps).unwrap_or_else(|| vec![(mnemonic, args.to_vec())]);
    for (mnemonic, mut args) in spellings.clone() {
        if let (Some(mirror), 3) = (mirror(machine, mnemonic), args.len()) {
            args.swap(0, 1);
            spellings.push((mirror, args));
        }
    }
    spellings
}

/// The source, the constant and the destination, if the instruction just adds a constant.
pub(super) fn as_step<'a>(mnemonic: &str, args: &'a [Arg], wraps: bool) -> Option<(&'a Arg, i64, &'a Arg)> {
    match (mnemonic, args) {
        ("add", [Arg::Number(number), source @ Arg::Register(_), to]) => Some((source, *number, to)),
        (_, [source @ Arg::Register(_), Arg::Number(number), to]) => {
            Some((source, steps(wraps).find(|&(own, _)| own == mnemonic)?.1 * number, to))
        }
        _ => None,
    }
}

fn steps(wraps: bool) -> impl Iterator<Item = (&'static str, i64)> {
    STEPS.into_iter().filter(move |(mnemonic, _)| !wraps || matches!(*mnemonic, "add" | "sub"))
}

/// The ways to add a constant.
fn sums(mnemonic: &str, args: &[Arg], wraps: bool) -> Option<Vec<Spelling<'static>>> {
    let (source, step, to) = as_step(mnemonic, args, wraps)?;
    let spell = |(mnemonic, scale): (&'static str, i64)| {
        (step % scale == 0).then(|| (mnemonic, vec![source.clone(), Arg::Number(step / scale), to.clone()]))
    };
    Some(steps(wraps).filter_map(spell).collect())
}

/// The mnemonic that takes the sources of `mnemonic` in the other order.
fn mirror<'a>(machine: &Machine, mnemonic: &'a str) -> Option<&'a str> {
    if super::forms(machine, mnemonic)?.iter().any(|&form| machine[form].swaps.is_some()) {
        return Some(mnemonic);
    }
    let both_ways = MIRRORS.into_iter().flat_map(|(left, right)| [(left, right), (right, left)]);
    both_ways.filter(|&(own, _)| own == mnemonic).map(|(_, other)| other).next()
}
