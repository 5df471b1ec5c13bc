//! Splits one `.md` file into forms, without understanding them.

use super::error::Problem;

/// More than any form about pipelines has, so that one with too many is still seen to have.
const KEPT_ARGUMENTS: usize = 8;

/// `(head arguments…)`
pub(super) struct Form<'a> {
    pub head: &'a str,
    pub arguments: Vec<Argument<'a>>,
    pub line: usize,
    /// The text between the form before and this one.
    gap: &'a str,
}

/// An argument, as it is written.
#[derive(Clone, Copy)]
pub(super) struct Argument<'a>(pub &'a str);

pub(super) struct Scanner<'a> {
    text: &'a str,
    position: usize,
    /// A position that is not after `position`, and its line.
    counted: (usize, usize),
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, position: 0, counted: (0, 1) }
    }

    /// The line on which the scanner stands. After an error, it stands at the cause.
    pub fn line(&mut self) -> usize {
        let (from, line) = self.counted;
        let passed = self.text.as_bytes()[from..self.position].iter().filter(|&&byte| byte == b'\n').count();
        self.counted = (self.position, line + passed);
        line + passed
    }

    pub fn form(&mut self) -> Result<Option<Form<'a>>, Problem> {
        let previous = self.position;
        match self.skip_blanks()? {
            None => return Ok(None),
            Some(b'(') => {}
            Some(_) => return Err(Problem::NotAForm),
        }
        let (start, line) = (self.position, self.line());
        self.position += 1;
        let mut arguments = Vec::new();
        loop {
            match self.skip_blanks()? {
                Some(b')') => break,
                None | Some(b']') => return Err(self.unclosed(start, "form")),
                Some(_) if arguments.len() > KEPT_ARGUMENTS => _ = self.argument()?,
                Some(_) => arguments.push(self.argument()?),
            }
        }
        self.position += 1;
        let head = if arguments.is_empty() { "" } else { arguments.remove(0).0 };
        Ok(Some(Form { head, arguments, line, gap: &self.text[previous..start] }))
    }

    /// A word, a string, or brackets with all that they hold.
    fn argument(&mut self) -> Result<Argument<'a>, Problem> {
        let (start, mut depth) = (self.position, 0_usize);
        loop {
            match self.skip_blanks()? {
                None => return Err(self.unclosed(start, "bracket")),
                Some(b'"') => self.skip_string(None, b'"')?,
                Some(b'{') => self.skip_string(Some(b'{'), b'}')?,
                Some(b'(' | b'[') => (depth, self.position) = (depth + 1, self.position + 1),
                Some(b')' | b']') => (depth, self.position) = (depth.saturating_sub(1), self.position + 1),
                Some(_) => self.skip_until(|byte| byte.is_ascii_whitespace() || b"()[]\"{;".contains(&byte)),
            }
            if depth == 0 {
                return Ok(Argument(&self.text[start..self.position]));
            }
        }
    }

    /// Braces are counted even inside C's literals and comments, as GCC counts them.
    fn skip_string(&mut self, nests: Option<u8>, closes: u8) -> Result<(), Problem> {
        let (bytes, mut position, mut depth) = (self.text.as_bytes(), self.position + 1, 1_usize);
        while depth > 0 {
            match bytes.get(position) {
                None => return Err(Problem::Unclosed("string")),
                Some(b'\\') => position += 1,
                Some(&byte) if byte == closes => depth -= 1,
                Some(&byte) if Some(byte) == nests => depth += 1,
                Some(_) => {}
            }
            position += 1;
        }
        self.position = position;
        Ok(())
    }

    /// Moves to the next byte that is neither white space nor in a comment, and returns it.
    fn skip_blanks(&mut self) -> Result<Option<u8>, Problem> {
        loop {
            match self.text.as_bytes()[self.position..] {
                [] => return Ok(None),
                [b';', ..] => self.skip_until(|byte| byte == b'\n'),
                [b'/', b'*', ..] => {
                    self.position += self.text[self.position + 2..].find("*/").ok_or(Problem::Unclosed("comment"))? + 4;
                }
                [byte, ..] if byte.is_ascii_whitespace() => self.position += 1,
                [byte, ..] => return Ok(Some(byte)),
            }
        }
    }

    fn skip_until(&mut self, stop: impl Fn(u8) -> bool) {
        let rest = &self.text.as_bytes()[self.position..];
        self.position += rest.iter().position(|&byte| stop(byte)).unwrap_or(rest.len());
    }

    fn unclosed(&mut self, start: usize, what: &'static str) -> Problem {
        self.position = start;
        Problem::Unclosed(what)
    }
}

impl Form<'_> {
    /// The `;` comment directly above the form, by line.
    pub fn comment(&self) -> Vec<String> {
        // The first line of the gap belongs to the form before, and the last is this form's indentation.
        let above = self.gap.split('\n').skip(usize::from(self.line > self.gap.matches('\n').count() + 1));
        let above: Vec<_> = above.collect();
        let lines = above.iter().rev().skip(1).map_while(|line| line.trim().strip_prefix(';'));
        let mut lines: Vec<_> = lines.map(|line| one_line(line.trim_start_matches(';'))).collect();
        lines.reverse();
        lines
    }
}

impl Argument<'_> {
    /// The content of a string, which may stand in parentheses.
    pub fn string(self) -> Option<String> {
        let bare = self.0.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).map_or(self.0, str::trim);
        if let Some(code) = bare.strip_prefix('{') {
            return code.strip_suffix('}').map(str::to_owned);
        }
        let mut characters = bare.strip_prefix('"')?.strip_suffix('"')?.chars().filter(|&character| character != '\r');
        let mut content = String::new();
        while let Some(character) = characters.next() {
            match character {
                '\\' => content.extend(characters.next().filter(|&escaped| escaped != '\n')),
                _ => content.push(character),
            }
        }
        Some(content)
    }
}

/// `text` with single spaces between its words, and nothing that could end a line.
pub(super) fn one_line(text: &str) -> String {
    let words = text.split(|character: char| character.is_whitespace() || character.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ")
}
