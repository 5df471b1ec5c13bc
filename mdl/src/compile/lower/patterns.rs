//! Finds the patterns in conditions, such as `"mls*"`, that fit no mnemonic and so are never true.

use std::collections::BTreeMap;

use super::Lowered;
use crate::compile::diagnostic::{Outcome, Problem, Reporter, closest};
use crate::compile::expand::Mnemonic;
use crate::compile::limits::MAX_WORK;
use crate::compile::resolve::{Allowance, InsnId, PatternMention, Scope, Tested, Value, fits};
use crate::compile::sources::Span;

/// By its place, each pattern of the file itself, with a warning if it is dead in one `cpu`.
pub type Verdicts = BTreeMap<Span, Option<Problem>>;

/// Holds each pattern against the `mnemonics` of the instructions that it can be tested on.
///
/// This has an allowance of work of its own, since a mere warning must not take a description over its budget.
pub fn judge(scope: &Scope<'_>, mnemonics: &[Outcome<Vec<Mnemonic<'_>>>]) -> Verdicts {
    let (mut verdicts, mut work) = (Verdicts::new(), 0);
    for pattern in scope.patterns.iter().filter(|pattern| pattern.span.is_in_main_file()) {
        let is_excused = scope.settings.allows(Allowance::DeadBypasses) || work > MAX_WORK / 64;
        let candidates = if is_excused { None } else { candidates(scope, pattern, mnemonics) };
        work += candidates.as_ref().map_or(0, |candidates| scope.insns.len() + candidates.len());
        let dead = candidates.filter(|candidates| !candidates.iter().any(|mnemonic| fits(pattern.text, mnemonic)));
        verdicts.insert(pattern.span, dead.map(|candidates| warning(pattern, &candidates)));
    }
    verdicts
}

/// Warns of the patterns that are dead in every `cpu` that has them. Several may share an `isa`.
pub fn report<'l>(cpus: impl Iterator<Item = &'l mut Lowered>, reporter: &Reporter) {
    let mut all = Verdicts::new();
    for (span, verdict) in cpus.flat_map(|lowered| std::mem::take(&mut lowered.patterns)) {
        if all.get(&span).is_none_or(Option::is_some) {
            all.insert(span, verdict);
        }
    }
    for problem in all.into_values().flatten() {
        reporter.report(problem);
    }
}

/// The mnemonics that `pattern` can meet. `None` if a mistake hides some, or if its rule selects nothing.
fn candidates<'m>(
    scope: &Scope<'_>,
    pattern: &PatternMention<'_>,
    mnemonics: &'m [Outcome<Vec<Mnemonic<'_>>>],
) -> Option<Vec<&'m str>> {
    let insns: Vec<InsnId> = match pattern.tested {
        Tested::All => (0..mnemonics.len()).collect(),
        Tested::Members(set) => scope.members(set).ok()?.insns,
        Tested::Insn(name) => match scope.values.get(&name.value)? {
            Value::Insn(insn) => vec![insn],
            _ => return None,
        },
    };
    let lists: Vec<_> = insns.iter().map(|&insn| mnemonics[insn].as_ref().ok()).collect::<Option<_>>()?;
    (!lists.is_empty()).then(|| lists.into_iter().flatten().map(|mnemonic| &*mnemonic.text).collect())
}

fn warning(pattern: &PatternMention<'_>, candidates: &[&str]) -> Problem {
    let whose = match pattern.tested {
        Tested::All => String::new(),
        Tested::Members(_) => " that this rule selects".to_owned(),
        Tested::Insn(name) => format!(" of `{}`", name.value),
    };
    let problem = Problem::warning(pattern.span, format!("`\"{}\"` fits no mnemonic{whose}", pattern.text));
    match closest(pattern.text.trim_matches('*'), candidates.iter().copied()) {
        Some(mnemonic) => problem.label(format!("this is never true; the nearest is `{mnemonic}`")),
        None => problem.label("this is never true"),
    }
}
