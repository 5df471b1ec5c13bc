//! A file as its procedures and the lines between them.

use pipewright::Machine;
use rustc_hash::FxHashSet;

use super::text::Line;
use super::{error, select};
use crate::Message;

/// A `.cproc`, which is a C function, or a `.proc`, which is a region of one.
pub(super) struct Procedure<'l> {
    /// The label on its first line, or alone on a line before that; empty if it has none.
    pub name: &'l str,
    pub head: &'l Line,
    pub body: &'l [Line],
    pub end: &'l Line,
}

impl Procedure<'_> {
    pub fn is_named_function(&self) -> bool {
        self.is_function() && !self.name.is_empty()
    }

    pub fn is_function(&self) -> bool {
        self.head.keyword() == ".cproc"
    }

    pub fn calls(&self) -> bool {
        self.body.iter().any(|line| line.word.eq_ignore_ascii_case(".call"))
    }

    /// Its lines, from the head to the end.
    pub fn lines(&self) -> impl Iterator<Item = &Line> {
        [self.head].into_iter().chain(self.body).chain([self.end])
    }
}

/// Each of `procedures` follows the stretch of `outside` at the same position, and one more stretch ends the file.
pub(super) struct Outline<'l> {
    pub outside: Vec<Vec<&'l Line>>,
    pub procedures: Vec<Procedure<'l>>,
    /// The names that the file defines outside its procedures, imports or exports.
    pub symbols: FxHashSet<&'l str>,
    /// The names that it imports or exports.
    pub globals: FxHashSet<&'l str>,
    /// Whether it makes any pointer circular.
    pub wraps: bool,
    /// Whether it has a `.circ`.
    pub declares_circular: bool,
    /// Whether it reads or writes a register with status bits.
    pub moves_status: bool,
    /// Whether it switches interrupts off.
    pub masks_interrupts: bool,
}

impl<'l> Outline<'l> {
    pub fn of(machine: &Machine, lines: &'l [Line]) -> Result<Self, Message> {
        let declares_circular = lines.iter().any(|line| line.keyword() == ".circ");
        let moves_status = |line: &Line| {
            let mut forms = select::forms(machine, &line.word).unwrap_or_default().iter().map(|&form| &machine[form]);
            forms.any(|form| form.has_tag("status") && line.list().iter().any(|name| select::takes_word(form, name)))
        };
        let globals: FxHashSet<_> = lines.iter().filter(|line| line.is_linkage()).flat_map(Line::list).collect();
        let mut outline = Self {
            outside: Vec::new(),
            procedures: Vec::new(),
            symbols: globals.clone(),
            globals,
            wraps: declares_circular || lines.iter().any(Line::writes_amr),
            declares_circular,
            moves_status: lines.iter().any(moves_status),
            masks_interrupts: lines.iter().any(|line| line.keyword() == "dint"),
        };
        let (mut start, mut open): (usize, Option<&Line>) = (0, None);
        for (index, line) in lines.iter().enumerate() {
            let keyword = line.keyword();
            if open.is_none() || keyword == ".usect" {
                outline.symbols.insert(&line.label);
            }
            if matches!(&*keyword, ".bss" | ".comm" | ".common" | ".lcomm") {
                outline.symbols.extend(line.list().first());
            }
            match (&*keyword, open) {
                (".cproc" | ".proc", None) => {
                    outline.outside.push(lines[start..index].iter().collect());
                    (start, open) = (index + 1, Some(line));
                }
                (".endproc", Some(head)) => {
                    let mut before = lines[..start - 1].iter().rev().take_while(|line| line.word.is_empty());
                    let named = before.find(|line| !line.label.is_empty()).filter(|_| head.label.is_empty());
                    let name = &named.unwrap_or(head).label;
                    outline.procedures.push(Procedure { name, head, body: &lines[start..index], end: line });
                    (start, open) = (index + 1, None);
                }
                (".cproc" | ".proc", Some(_)) => break,
                (_, Some(_)) if line.stands_apart() => {
                    outline.outside.last_mut().into_iter().for_each(|before| before.push(line))
                }
                (".endproc", None) => return Err(line.at.place(error("this `.endproc` has no `.cproc` or `.proc`"))),
                _ => {}
            }
        }
        if let Some(head) = open {
            let message = error(format!("this `{}` has no `.endproc`", head.word));
            return Err(head.at.place(message.with_help("add one, or see whether the file was cut short")));
        }
        outline.outside.push(lines[start..].iter().collect());
        Ok(outline)
    }
}

/// Refuses what is plainly assembly for ARM, which would otherwise get an error on every line.
pub(super) fn refuse_arm(source: &str) -> Result<(), Message> {
    let is_arm = |text: &str| {
        let words: Vec<_> = text.split_ascii_whitespace().take(2).map(str::to_ascii_lowercase).collect();
        let [first, second] = [0, 1].map(|position| words.get(position).map_or("", String::as_str));
        matches!(first, ".syntax" | ".arm" | ".thumb" | ".thumb_func" | ".fpu" | ".eabi_attribute")
            || (first == ".arch" && second.starts_with("arm"))
            || (first, second) == ("bx", "lr")
            || (matches!(first, "push" | "pop") && second.starts_with("{r"))
    };
    let Some(index) = source.lines().position(is_arm) else { return Ok(()) };
    Err(Message::error(index + 1, "this is assembly for ARM, and the target is a C6X")
        .with_help("use `--target cortex-a8` or `--target cortex-a9`"))
}
