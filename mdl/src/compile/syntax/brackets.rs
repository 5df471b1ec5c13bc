//! Checks that brackets and quotes pair up, and do not nest so deep that parsing could overflow the stack.
//! Words are bounded here too, in length and in number, so that no later phase need count what they cost.

use super::tree::Context;
use crate::compile::diagnostic::Problem;
use crate::compile::limits::{MAX_DEPTH, MAX_TOKENS, MAX_WORD_BYTES};

/// `tokens` counts the words and signs of the whole description.
pub fn check(context: &Context<'_>, tokens: &mut usize) -> Result<(), Problem> {
    let at = |offset: usize| context.span(offset, offset + 1);
    let never_closed = |(offset, opener): (usize, u8)| {
        Problem::error(at(offset), format!("this `{}` is never closed", char::from(opener)))
    };
    let mut open: Vec<(usize, u8)> = Vec::new();
    let mut bytes = context.text.bytes().enumerate().peekable();
    let mut word = 0;
    while let Some((offset, byte)) = bytes.next() {
        word = if byte.is_ascii_alphanumeric() || byte == b'_' { word + 1 } else { 0 };
        if word > MAX_WORD_BYTES {
            let message = format!("this word is longer than {MAX_WORD_BYTES} characters");
            return Err(Problem::error(at(offset - MAX_WORD_BYTES), message));
        }
        *tokens += usize::from(word <= 1 && byte.is_ascii_graphic());
        if *tokens > MAX_TOKENS && byte.is_ascii_graphic() {
            let message = format!("the description has more than {MAX_TOKENS} words and signs");
            return Err(Problem::error(at(offset), message).help("name what repeats with `let`, `group` or `operand`"));
        }
        match (open.last().copied(), byte) {
            (Some((_, b'"')), b'\\') => drop(bytes.next()),
            (Some((_, b'"')), b'"') | (Some((_, b'{')), b'}') | (Some((_, b'(')), b')') | (Some((_, b'[')), b']') => {
                open.pop();
            }
            (Some(quote @ (_, b'"')), b'\n') => return Err(unclosed_in_line(&open, quote, context, never_closed)),
            (_, b'{' | b'"') => open.push((offset, byte)),
            (Some((_, b'"')), _) => {}
            (_, b'(' | b'[') => open.push((offset, byte)),
            (Some(opener), b'}' | b')' | b']') if opener.1 != b'{' => {
                return Err(never_closed(opener).related(at(offset), format!("before this `{}`", char::from(byte))));
            }
            (_, b'}' | b')' | b']') => {
                return Err(Problem::error(at(offset), format!("this `{}` closes nothing", char::from(byte))));
            }
            (_, b'/') if bytes.peek().is_some_and(|&(_, next)| next == b'/') => {
                while bytes.next_if(|&(_, next)| next != b'\n').is_some() {}
            }
            _ => {}
        }
        if open.len() > MAX_DEPTH {
            return Err(Problem::error(at(offset), format!("brackets nest more than {MAX_DEPTH} deep")));
        }
    }
    open.pop().map_or(Ok(()), |opener| Err(never_closed(opener)))
}

/// A line has ended inside `quote`. In `"{a: R";` that quote seems to open a template, but the mistake is the brace.
fn unclosed_in_line(
    open: &[(usize, u8)],
    quote: (usize, u8),
    context: &Context<'_>,
    never_closed: impl Fn((usize, u8)) -> Problem,
) -> Problem {
    match *open {
        [.., (_, b'"'), brace @ (start, b'{'), _] if !context.text[start..quote.0].contains('\n') => {
            never_closed(brace).help("write `\\{` for the character itself")
        }
        _ => never_closed(quote),
    }
}
