//! Names that stand for text: those of `.asg` and `.set`, and a macro's parameters.

use rustc_hash::FxHashMap;

use super::line::{split_list, take_word, unquote, unquoted};
use crate::Message;
use crate::c6x::error;

/// The longest line, in characters, once its names are replaced.
const MAX_LINE: usize = 1 << 16;
/// The longest chain of names that stand for other names.
const MAX_CHAIN: usize = 32;
/// The most replacements in one line.
const MAX_REPLACEMENTS: usize = 1 << 12;

/// Names, each with its text.
#[derive(Debug, Default)]
pub(super) struct Symbols(pub FxHashMap<String, String>);

impl Symbols {
    /// `text` with every name replaced, and the names in each replacement too. No name is replaced within itself.
    pub fn replace(&self, text: &str) -> Result<String, Message> {
        let mut budget = Some((MAX_REPLACEMENTS, MAX_LINE));
        let replaced = self.replace_within(text, &mut Vec::new(), &mut budget);
        budget.map(|_| replaced).ok_or_else(too_long)
    }

    /// `text` with every name replaced once.
    pub fn replace_once(&self, text: &str) -> Result<String, Message> {
        let mut length = 0;
        let replaced = replace_words(text, |word| {
            let value = self.0.get(word)?;
            length += value.len();
            (length <= MAX_LINE).then(|| value.clone())
        });
        if length <= MAX_LINE { Ok(replaced) } else { Err(too_long()) }
    }

    fn replace_within<'s>(
        &'s self,
        text: &str,
        open: &mut Vec<&'s str>,
        budget: &mut Option<(usize, usize)>,
    ) -> String {
        replace_words(text, |word| {
            let (name, value) = self.0.get_key_value(word).filter(|_| !open.contains(&word))?;
            *budget = budget
                .filter(|_| open.len() < MAX_CHAIN)
                .and_then(|(count, length)| count.checked_sub(1).zip(length.checked_sub(value.len())));
            (*budget)?;
            open.push(name);
            let replaced = self.replace_within(value, open, budget);
            open.pop();
            Some(replaced)
        })
    }

    /// `text` with each `:name:` replaced, even within a word or a string.
    pub fn force(&self, text: &str) -> Result<String, Message> {
        let (mut result, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once(':') {
            let (name, tail) = take_word(after);
            let (replacement, tail) = match (self.0.get(name), tail.strip_prefix(':')) {
                (Some(value), Some(tail)) => (value.as_str(), tail),
                _ => (":", after),
            };
            result.extend([before, replacement]);
            rest = tail;
            if result.len() > MAX_LINE {
                return Err(too_long());
            }
        }
        Ok(result + rest)
    }
}

fn too_long() -> Message {
    error(format!("replacing this line's names takes over {MAX_LINE} characters or {MAX_CHAIN} levels"))
        .with_help("look for names that are defined by one another")
}

/// `text` with the names and numbers outside quotes replaced, where `replacement` has something for them.
pub(super) fn replace_words(text: &str, mut replacement: impl FnMut(&str) -> Option<String>) -> String {
    let (mut result, mut copied, mut seen) = (String::with_capacity(text.len()), 0, 0);
    for (at, _) in unquoted(text) {
        let word = if at < seen { "" } else { take_word(&text[at..]).0 };
        if word.is_empty() {
            continue;
        }
        seen = at + word.len();
        if let Some(new) = replacement(word) {
            result.extend([&text[copied..at], &new]);
            copied = seen;
        }
    }
    result + &text[copied..]
}

/// `text` with the calls of `$symlen`, `$symcmp`, `$isdefed`, `$defined` and `$isconst` worked out.
///
/// `text_of` gives what a name stands for, and `is_defined` whether it is a label or a constant.
pub(super) fn call_functions(
    text: &str,
    text_of: impl Fn(&str) -> Option<String>,
    is_defined: impl Fn(&str) -> bool,
) -> String {
    let call = |text: &str| {
        let (name, rest) = take_word(text);
        let (inside, rest) = rest.strip_prefix('(')?.split_once(')')?;
        let value = |argument: &str| text_of(argument).unwrap_or_else(|| unquote(argument).to_owned());
        let result = match (&*name.to_ascii_lowercase(), &split_list(inside)[..]) {
            ("$symlen", [name]) => value(name).chars().count() as i64,
            ("$symcmp", [left, right]) => value(left).cmp(&value(right)) as i64,
            ("$isdefed", [name]) => is_defined(&value(name)).into(),
            ("$defined", [name]) => (text_of(name).is_some() || is_defined(unquote(name))).into(),
            ("$isconst", [name]) => super::constant(&value(name)).is_ok().into(),
            _ => return None,
        };
        Some((result, text.len() - rest.len()))
    };
    let (mut result, mut copied) = (String::new(), 0);
    for (at, _) in text.match_indices('$').take(MAX_CHAIN) {
        if let Some((value, length)) = call(&text[at..]).filter(|_| at >= copied) {
            result += &format!("{}({value})", &text[copied..at]);
            copied = at + length;
        }
    }
    result + &text[copied..]
}
