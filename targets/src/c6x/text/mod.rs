//! The assembler's text layer: includes, macros, conditionals, repeats and named constants.
//!
//! What comes out is a list of [`Line`]s with none of these left.

mod characters;
mod expression;
mod include;
mod line;
mod predefined;
mod strings;
mod symbols;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

pub(super) use expression::{constant, evaluate, for_gnu, names};
pub(super) use line::{Line, Location, is_name, split_list, take_word, unquote};
use pipewright::Machine;
use rustc_hash::{FxHashMap, FxHashSet};
pub(super) use strings::unescape;
use symbols::Symbols;

use super::error;
use crate::{Message, Settings, limits};

/// The deepest nesting of macros, includes and `.loop`s.
const MAX_DEPTH: usize = 32;
/// The most characters that expansion may read and write, each line counting for [`LINE_COST`] more.
const MAX_WORK: usize = 64 << 20;
const LINE_COST: usize = 32;
/// How often a `.loop` without a count repeats.
const DEFAULT_REPEATS: i64 = 1024;

/// Expands `source`. The messages of `.wmsg` and `.mmsg` go to `messages`, and the files read to `included`.
pub(super) fn expand(
    machine: &Machine,
    source: &str,
    settings: &Settings,
    messages: &mut Vec<Message>,
    included: &mut Vec<PathBuf>,
) -> Result<Vec<Line>, Message> {
    let (path, include_folders) = (settings.path.as_deref(), &settings.include_folders[..]);
    let mut expander = Expander { path, include_folders, ..Expander::default() };
    for (name, value) in predefined::symbols(machine, settings) {
        expander.predefine(name, value)?;
    }
    let finished = expander.run(&raw_lines(source, None), 0);
    messages.append(&mut expander.messages);
    included.extend(std::mem::take(&mut expander.included));
    finished?;
    // An operand may use a constant that is set further down.
    let mut lines = std::mem::take(&mut expander.lines);
    for line in lines.iter_mut().filter(|line| !line.is_linkage()) {
        for field in [&mut line.operands, &mut line.guard] {
            *field = expander.constants.replace(field).map_err(|message| line.at.place(message))?;
            expander.spend(field).map_err(|message| line.at.place(message))?;
        }
    }
    Ok(lines)
}

/// A line before its names are replaced.
#[derive(Clone)]
struct Raw {
    at: Location,
    text: Rc<str>,
}

impl Raw {
    fn new(at: Location, text: &str) -> Self {
        let raw = Self { at, text: characters::with_plain_spaces(text).into() };
        if raw.text.contains("\\\"") && raw.fields().keyword() == ".cstring" {
            return Self { text: strings::without_escaped_quotes(&raw.text).into(), ..raw };
        }
        raw
    }

    /// The fields as they are written.
    fn fields(&self) -> Line {
        let (code, comment) = line::split_comment(&self.text);
        Line::parse(self.at.clone(), code, comment)
    }
}

fn raw_lines(source: &str, file: Option<Arc<Path>>) -> Vec<Raw> {
    source.lines().zip(1..).map(|(text, line)| Raw::new(Location { file: file.clone(), line }, text)).collect()
}

struct Macro {
    parameters: Vec<String>,
    body: Vec<Raw>,
}

/// A macro that is being expanded.
struct Call {
    /// Its parameters, and the names of `.var`.
    locals: Symbols,
    /// What makes its `label?`s unique.
    number: usize,
}

/// Why a run of lines stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Finished,
    Break,
    MacroExit,
    End,
}

/// An open `.if`.
struct Conditional {
    at: Location,
    /// Whether the lines of its current branch count.
    is_active: bool,
    /// Whether no later branch can count.
    is_settled: bool,
}

#[derive(Default)]
struct Expander<'p> {
    path: Option<&'p Path>,
    include_folders: &'p [PathBuf],
    substitutions: Symbols,
    constants: Symbols,
    labels: FxHashSet<String>,
    macros: FxHashMap<String, Rc<Macro>>,
    calls: Vec<Call>,
    calls_made: usize,
    /// What makes the local labels `$0` to `$9` unique.
    local_block: usize,
    work: usize,
    block: limits::Block,
    lines: Vec<Line>,
    messages: Vec<Message>,
    included: BTreeSet<PathBuf>,
}

impl Expander<'_> {
    fn run(&mut self, mut rest: &[Raw], depth: usize) -> Result<Stop, Message> {
        if depth > MAX_DEPTH {
            return Err(error(format!("macros, includes and `.loop`s are nested more than {MAX_DEPTH} deep"))
                .with_help("look for one that uses itself"));
        }
        let mut open: Vec<Conditional> = Vec::new();
        while let Some(raw) = rest.split_off_first() {
            match self.step(raw, &mut rest, &mut open, depth).map_err(|message| raw.at.place(message))? {
                Stop::Finished => {}
                stop => return Ok(stop),
            }
        }
        open.last().map_or(Ok(Stop::Finished), |last| Err(last.at.place(error("this `.if` has no `.endif`"))))
    }

    /// Handles one line, and takes from `rest` the body that it opens.
    fn step(
        &mut self,
        raw: &Raw,
        rest: &mut &[Raw],
        open: &mut Vec<Conditional>,
        depth: usize,
    ) -> Result<Stop, Message> {
        self.spend(&raw.text)?;
        let written = raw.fields();
        let keyword = written.keyword();
        if self.conditional(&keyword, &written, open)? || open.last().is_some_and(|last| !last.is_active) {
            return Ok(Stop::Finished);
        }
        let code: String = line::unquoted(line::split_comment(&raw.text).0).map(|(_, character)| character).collect();
        if let Some(message) = crate::text::stray_character(&code) {
            return Err(message);
        }
        match &*keyword {
            ".macro" => {
                let parameters = written.list().into_iter().map(str::to_owned).collect();
                let body = self.body(rest, ".macro", ".endm")?.to_vec();
                self.macros.insert(name(&written.label, "a macro")?, Rc::new(Macro { parameters, body }));
            }
            ".asg" | ".define" | ".eval" => self.assign(&written)?,
            ".unasg" | ".undefine" => drop(self.substitutions.0.remove(&written.operands)),
            ".var" => {
                let call = self.calls.last_mut().ok_or_else(|| error("`.var` is outside any macro"))?;
                call.locals.0.extend(written.list().into_iter().map(|name| (name.to_owned(), String::new())));
            }
            _ => {
                let line =
                    Line::parse(raw.at.clone(), &self.replace(line::split_comment(&raw.text).0)?, &written.comment);
                return self.statement(line, rest, depth);
            }
        }
        Ok(Stop::Finished)
    }

    /// Handles a line whose names have been replaced.
    fn statement(&mut self, line: Line, rest: &mut &[Raw], depth: usize) -> Result<Stop, Message> {
        let keyword = line.keyword();
        let takes_text = matches!(&*keyword, ".include" | ".copy" | ".emsg" | ".wmsg" | ".mmsg");
        if !takes_text && !line.is_for_listing() && !self.macros.contains_key(&line.word) {
            [&line.guard, &line.operands].into_iter().try_for_each(|field| characters::require_ascii(field))?;
        }
        match &*keyword {
            ".set" | ".equ" => self.set(line)?,
            ".include" | ".copy" => return self.include(&line, depth),
            ".loop" => {
                self.keep_label(&line);
                let body = self.body(rest, ".loop", ".endloop")?;
                for _ in 0..if line.operands.is_empty() { DEFAULT_REPEATS } else { self.value(&line.operands)? } {
                    self.spend("")?;
                    match self.run(body, depth + 1)? {
                        Stop::Finished => {}
                        Stop::Break => break,
                        stop => return Ok(stop),
                    }
                }
            }
            ".break" | ".mexit" if depth == 0 => return Err(error(format!("`{keyword}` has nothing to leave"))),
            ".break" if line.operands.is_empty() || self.value(&line.operands)? != 0 => return Ok(Stop::Break),
            ".break" => {}
            ".mexit" => return Ok(Stop::MacroExit),
            ".end" => return Ok(Stop::End),
            ".endm" | ".endloop" => return Err(error(format!("`{keyword}` has nothing to end"))),
            ".emsg" => return Err(error(unquote(&line.operands))),
            ".wmsg" => self.messages.push(line.at.warning(unquote(&line.operands))),
            ".mmsg" => self.messages.push(line.at.note(unquote(&line.operands))),
            ".newblock" => self.local_block += 1,
            _ => match self.macros.get(&line.word) {
                Some(called) => return self.call(&called.clone(), &line, depth),
                None if line.is_instruction() => {
                    let bytes = line.word.len() + line.operands.len();
                    self.keep(line);
                    self.block.admit(bytes)?;
                }
                None => self.keep(line),
            },
        }
        Ok(Stop::Finished)
    }

    fn keep(&mut self, line: Line) {
        self.local_block += usize::from(matches!(&*line.keyword(), ".text" | ".data" | ".sect"));
        if !line.label.is_empty() {
            self.block = limits::Block::default();
        }
        self.labels.insert(line.label.clone());
        self.lines.push(line);
    }

    /// Keeps the label of a line that is otherwise used up.
    fn keep_label(&mut self, line: &Line) {
        if !line.label.is_empty() {
            self.keep(Line { at: line.at.clone(), label: line.label.clone(), ..Line::default() });
        }
    }

    /// Handles `line` if it is a part of a conditional.
    fn conditional(&mut self, keyword: &str, line: &Line, open: &mut Vec<Conditional>) -> Result<bool, Message> {
        match keyword {
            ".if" => {
                let is_settled = open.last().is_some_and(|outer| !outer.is_active);
                if !is_settled {
                    self.keep_label(line);
                }
                open.push(Conditional { at: line.at.clone(), is_active: false, is_settled });
            }
            ".elseif" | ".else" | ".endif" => {}
            _ => return Ok(false),
        }
        let last = open.last_mut().ok_or_else(|| error(format!("`{keyword}` has no `.if`")))?;
        if keyword == ".endif" {
            open.pop();
            return Ok(true);
        }
        let condition = if keyword == ".else" { "1" } else { &line.operands };
        last.is_active = !last.is_settled && self.replace(condition).and_then(|text| self.value(&text))? != 0;
        last.is_settled |= last.is_active;
        Ok(true)
    }

    /// Takes from `rest` the lines up to the `close` that matches an `open` just read.
    fn body<'r>(&mut self, rest: &mut &'r [Raw], open: &str, close: &str) -> Result<&'r [Raw], Message> {
        let mut depth = 1;
        for (index, raw) in rest.iter().enumerate() {
            self.spend(&raw.text)?;
            let keyword = raw.fields().keyword();
            depth += i32::from(keyword == open) - i32::from(keyword == close);
            if depth == 0 {
                let body = &rest[..index];
                *rest = &rest[index + 1..];
                return Ok(body);
            }
        }
        Err(error(format!("this `{open}` has no `{close}`")))
    }

    fn call(&mut self, called: &Macro, line: &Line, depth: usize) -> Result<Stop, Message> {
        if !line.guard.is_empty() || !line.parallel.is_empty() {
            return Err(error("a macro's call cannot have a predicate or `||`").with_help("pass it as an argument"));
        }
        self.keep_label(line);
        // The last parameter takes all the arguments that are left.
        let mut arguments: Vec<String> = line.list().into_iter().map(|text| unquote(text).to_owned()).collect();
        let last = arguments.split_off(called.parameters.len().saturating_sub(1).min(arguments.len())).join(", ");
        let arguments = arguments.into_iter().chain([last]).chain(std::iter::repeat(String::new()));
        let locals = Symbols(called.parameters.iter().cloned().zip(arguments).collect());
        let body: Vec<Raw> =
            called.body.iter().map(|raw| Raw { at: line.at.clone(), text: raw.text.clone() }).collect();
        self.work += body.len() + called.parameters.len();
        self.calls_made += 1;
        self.calls.push(Call { locals, number: self.calls_made });
        let stop = self.run(&body, depth + 1)?;
        self.calls.pop();
        Ok(if stop == Stop::End { stop } else { Stop::Finished })
    }

    /// `.asg text, name` or `.eval expression, name`.
    fn assign(&mut self, line: &Line) -> Result<(), Message> {
        let (text, target) = (line.operands.rsplit_once(','))
            .ok_or_else(|| error(format!("`{}` needs a text and a name, with a comma between", line.word)))?;
        let text = self.replace(text.trim_ascii())?;
        let text = if line.keyword() == ".eval" { self.value(&text)?.to_string() } else { unquote(&text).to_owned() };
        let target = name(&self.force(target.trim_ascii())?, "a substitution")?;
        let locals = self.calls.last_mut().map(|call| &mut call.locals).filter(|own| own.0.contains_key(&target));
        locals.unwrap_or(&mut self.substitutions).0.insert(target, text);
        Ok(())
    }

    /// Acts as if the file started with `name .set value`.
    fn predefine(&mut self, name: &str, value: &str) -> Result<(), Message> {
        let outcome = self.set(Line { label: name.into(), operands: value.into(), ..Line::default() });
        outcome.map_err(|cause| {
            error(format!("cannot define `{name}={value}`: {}", cause.text))
                .with_help("write `-D NAME`, or `-D NAME=VALUE` with a number, a register or an expression")
        })
    }

    /// `name .set value`: a number, a register, or an expression over symbols.
    fn set(&mut self, mut line: Line) -> Result<(), Message> {
        // The name will be replaced in other places, so `$` needs a label that stays here.
        if names(&line.operands).iter().any(|name| name == "$") {
            let label = format!("L$here${}", self.lines.len());
            line.operands = symbols::replace_words(&line.operands, |word| (word == "$").then(|| label.clone()));
            self.keep(Line { at: line.at.clone(), label, ..Line::default() });
        }
        let text = self.constants.replace(&line.operands)?;
        let is_register = text.split(':').all(is_name);
        let value = match if is_register { None } else { evaluate(&text)? } {
            Some(number) => number.to_string(),
            None if is_register => text,
            None => format!("({text})"),
        };
        match self.constants.0.insert(name(&line.label, "a constant")?, value.clone()) {
            Some(old) if old != value => Err(error(format!("`{}` is already {old}", line.label)).with_help(
                "`.eval` makes a name that can change; a default for `-D` goes under `.if !$isdefed(\"NAME\")`",
            )),
            Some(_) => Ok(()),
            None => {
                self.lines.push(Line { word: ".set".into(), ..line });
                Ok(())
            }
        }
    }

    fn value(&self, text: &str) -> Result<i64, Message> {
        characters::require_ascii(text)?;
        constant(&self.constants.replace(text)?)
    }

    fn force(&self, text: &str) -> Result<String, Message> {
        let text = self.calls.last().map_or_else(|| Ok(text.to_owned()), |call| call.locals.force(text))?;
        self.substitutions.force(&text)
    }

    /// `code` with its substitution symbols replaced, and its local labels made unique.
    fn replace(&mut self, code: &str) -> Result<String, Message> {
        let call = self.calls.last();
        let text_of =
            |name: &str| call.and_then(|call| call.locals.0.get(name)).or(self.substitutions.0.get(name)).cloned();
        let is_defined = |name: &str| self.constants.0.contains_key(name) || self.labels.contains(name);
        let mut text = symbols::call_functions(&self.force(code)?, text_of, is_defined);
        let number = call.map_or(0, |call| call.number);
        text = symbols::replace_words(&text, |word| match word.as_bytes() {
            [b'$', b'0'..=b'9'] => Some(format!("L{word}${}${number}", self.local_block)),
            [.., b'?'] => Some(format!("{}${number}", word.trim_end_matches('?'))),
            _ => None,
        });
        if let Some(call) = call {
            text = call.locals.replace_once(&text)?;
        }
        text = self.substitutions.replace(&text)?;
        self.spend(&text)?;
        Ok(text)
    }

    fn spend(&mut self, text: &str) -> Result<(), Message> {
        self.work += text.len() + LINE_COST;
        if self.work > MAX_WORK {
            return Err(error(format!("expanding the file takes more than {} MiB of text", MAX_WORK >> 20))
                .with_help("lower the counts of its `.loop`s, or split it"));
        }
        Ok(())
    }
}

/// `text`, if it can be the name of `what`.
fn name(text: &str, what: &str) -> Result<String, Message> {
    match text {
        "" => Err(error(format!("{what} needs a name")).with_help("a name before a directive starts in column 1")),
        _ if is_name(text) => Ok(text.to_owned()),
        _ => Err(error(format!("`{text}` cannot be the name of {what}"))),
    }
}

#[cfg(test)]
mod tests;
