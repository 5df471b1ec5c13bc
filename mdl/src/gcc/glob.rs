//! The shell patterns by which a bypass names classes.

/// Whether `text` is more than a plain name.
pub(super) fn is_pattern(text: &str) -> bool {
    text.contains(['*', '?', '['])
}

/// Whether `name` fits `pattern`, which may hold `*`, `?` and sets such as `[a-c]` and `[!x]`.
pub(super) fn matches(pattern: &str, name: &str) -> bool {
    let (mut pattern, mut name) = (pattern.as_bytes(), name.as_bytes());
    // Only the last `*` ever needs to take more, so the time is at worst the product of the lengths.
    let mut last_star = None;
    while let Some(&byte) = name.first() {
        if let [b'*', rest @ ..] = pattern {
            (pattern, last_star) = (rest, Some((rest, name)));
        } else if let Some(rest) = match_one(pattern, byte) {
            (pattern, name) = (rest, &name[1..]);
        } else if let Some((after, [_, later @ ..])) = last_star {
            (pattern, name, last_star) = (after, later, Some((after, later)));
        } else {
            return false;
        }
    }
    pattern.iter().all(|&byte| byte == b'*')
}

/// What is left of `pattern` if its first element accepts `byte`.
fn match_one(pattern: &[u8], byte: u8) -> Option<&[u8]> {
    let (&first, rest) = pattern.split_first()?;
    let negated = matches!(rest, [b'!' | b'^', ..]);
    let body = &rest[usize::from(negated)..];
    match (first == b'[').then(|| body.iter().skip(1).position(|&byte| byte == b']')).flatten() {
        Some(last) => (in_set(&body[..=last], byte) != negated).then_some(&body[last + 2..]),
        None => (first == b'?' || first == byte).then_some(rest),
    }
}

fn in_set(mut set: &[u8], byte: u8) -> bool {
    while let [low, b'-', high, rest @ ..] | [low @ high, rest @ ..] = set {
        if (low..=high).contains(&&byte) {
            return true;
        }
        set = rest;
    }
    false
}
