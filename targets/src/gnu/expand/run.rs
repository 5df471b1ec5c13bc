//! Goes through the statements in the order in which the assembler would.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::arguments::{next, scrubbed};
use super::conditions::Symbols;
use super::macros::{Bindings, Macro};
use super::statements::{Statement, split};
use super::{Expansion, Origin};
use crate::gnu::words::{Marks, word};
use crate::{Message, Settings, Severity, limits};

/// The deepest nesting of calls, repetitions and includes. The assembler's own limit for macros is the same.
const MAX_DEPTH: usize = 100;
/// What a statement costs beyond its bytes, so that a repetition of nothing comes to an end too.
const STATEMENT_BYTES: usize = 32;

pub(super) struct Expander<'a> {
    marks: Marks<'a>,
    settings: &'a Settings,
    pub output: Expansion<'static>,
    macros: FxHashMap<String, Rc<Macro>>,
    symbols: Symbols,
    is_alternate: bool,
    calls: usize,
    /// The bytes of text that may still be gone through.
    fuel: usize,
    /// The symbols that a condition took to be undefined, each with the first that did.
    assumed: BTreeMap<String, Origin>,
}

/// The state of a conditional that is open.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Arm {
    Taken,
    /// No arm has been taken yet.
    Waiting,
    /// One has been, or the whole conditional lies in an arm that is not.
    Done,
}

/// Whether a run of statements ended at `.exitm`.
type Exited = bool;

impl<'a> Expander<'a> {
    pub fn new(marks: Marks<'a>, settings: &'a Settings) -> Self {
        let (macros, symbols, assumed) = Default::default();
        let output = Expansion { text: String::new().into(), ..Expansion::default() };
        Self {
            marks,
            settings,
            output,
            macros,
            symbols,
            is_alternate: false,
            calls: 0,
            fuel: limits::MAX_BYTES,
            assumed,
        }
    }

    pub fn expand(&mut self, text: &str) -> Result<(), Message> {
        let start = Origin { line: 1, outermost: 1, ..Origin::default() };
        // The preprocessor has had the definitions. Otherwise the output has to say what it was made for.
        for (name, value) in self.settings.defines.iter().filter(|_| !self.settings.is_preprocessed) {
            let number = self
                .symbols
                .value(value)
                .ok()
                .filter(|_| name.is_ascii() && !name.is_empty() && word(name).1.is_empty());
            let refuse =
                || Message::new(Severity::Error, format!("`-D {name}={value}` does not give a symbol a number"));
            self.run(
                &split(&format!("\t.set\t{name}, {}\n", number.ok_or_else(refuse)?), self.marks, start.clone(), false)?,
                0,
            )?;
        }
        self.run(&split(text, self.marks, start, self.settings.is_preprocessed)?, 0)?;
        for (name, origin) in self.assumed.iter().filter(|(name, _)| !self.symbols.has(name)) {
            let note = Message::new(Severity::Note, format!("`{name}` is taken to be undefined"));
            self.output
                .messages
                .push(origin.place(note.with_help("if the assembler is given it, give it here too, with `-D`")));
        }
        Ok(())
    }

    fn run(&mut self, statements: &[Statement], depth: usize) -> Result<Exited, Message> {
        let (mut open, mut rest): (Vec<(Arm, &Statement)>, _) = (Vec::new(), statements);
        while let Some((statement, after)) = rest.split_first() {
            rest = after;
            self.spend(statement, statement.text.len(), depth)?;
            let (name, operands) = if statement.label().is_some() { Default::default() } else { statement.parts() };
            if self.conditional(statement, &name, &mut open)? || open.last().is_some_and(|&(arm, _)| arm != Arm::Taken)
            {
                continue;
            }
            match &*name {
                ".macro" => {
                    let (own, header) = word(operands);
                    let body = enclosed(statement, &mut rest, &[".macro"], ".endm")?.to_vec();
                    let definition =
                        Macro::new(header, body, self.is_alternate).map_err(|reason| statement.error(reason))?;
                    if self.macros.insert(own.to_ascii_lowercase(), Rc::new(definition)).is_some() {
                        return Err(statement.error(format!("the macro `{own}` is defined twice")));
                    }
                }
                ".rept" | ".irp" | ".irpc" => {
                    let body = enclosed(statement, &mut rest, &[".rept", ".irp", ".irpc"], ".endr")?;
                    self.repeat(statement, body, depth + 1)?;
                }
                ".purgem" => _ = self.macros.remove(&operands.to_ascii_lowercase()),
                ".altmacro" | ".noaltmacro" => self.is_alternate = name == ".altmacro",
                ".exitm" => return Ok(true),
                ".include" => self.include(statement, depth + 1)?,
                ".end" => return Ok(true),
                _ => {
                    match self.macros.get(&name).filter(|_| !operands.starts_with('=') && word(operands).0 != ".req") {
                        Some(definition) => self.call(statement, &Rc::clone(definition), depth + 1)?,
                        None => self.emit(statement),
                    }
                }
            }
        }
        open.last().map_or(Ok(false), |(_, start)| Err(start.error("this conditional has no `.endif`")))
    }

    fn spend(&mut self, statement: &Statement, bytes: usize, depth: usize) -> Result<(), Message> {
        let fuel = self.fuel.checked_sub(bytes + STATEMENT_BYTES);
        self.fuel =
            fuel.ok_or_else(|| statement.error(format!("they come to more than {} MiB", limits::MAX_BYTES >> 20)))?;
        if depth > MAX_DEPTH { Err(statement.error(format!("they nest more than {MAX_DEPTH} deep"))) } else { Ok(()) }
    }

    fn emit(&mut self, statement: &Statement) {
        self.symbols.follow(statement);
        self.output.text.to_mut().push_str(&statement.text);
        let lines = 0..statement.text.matches('\n').count();
        let is_source = statement.origin.file.is_none() && statement.origin.call.is_none();
        self.output.origins.extend(lines.map(|more| {
            let Origin { line, outermost, .. } = statement.origin;
            Origin {
                line: line + more,
                outermost: outermost + if is_source { more } else { 0 },
                ..statement.origin.clone()
            }
        }));
    }

    /// Follows `statement` if it is a part of a conditional, and says whether it is.
    fn conditional<'s>(
        &mut self,
        statement: &'s Statement,
        name: &str,
        open: &mut Vec<(Arm, &'s Statement)>,
    ) -> Result<bool, Message> {
        let mut test = || {
            let operands = statement.parts().1;
            if name.ends_with("def") && !self.symbols.has(operands) {
                self.assumed.entry(operands.to_owned()).or_insert_with(|| statement.origin.clone());
            }
            let holds = self
                .symbols
                .holds(name, operands)
                .map_err(|reason| statement.error(reason).with_help("define its symbols with `-D`"))?;
            Ok::<_, Message>(if holds { Arm::Taken } else { Arm::Waiting })
        };
        match (name, open.last_mut()) {
            (_, outer) if name.starts_with(".if") => {
                let is_skipped = outer.is_some_and(|&mut (arm, _)| arm != Arm::Taken);
                open.push((if is_skipped { Arm::Done } else { test()? }, statement));
            }
            (".else" | ".elseif" | ".endif", None) => {
                return Err(statement.error(format!("this `{name}` has no `.if`")));
            }
            (".else", Some((arm @ Arm::Waiting, _))) => *arm = Arm::Taken,
            (".elseif", Some((arm @ Arm::Waiting, _))) => *arm = test()?,
            (".else" | ".elseif", Some((arm, _))) => *arm = Arm::Done,
            (".endif", _) => _ = open.pop(),
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn call(&mut self, statement: &Statement, definition: &Macro, depth: usize) -> Result<(), Message> {
        let values = definition.bind(statement.parts().1, self.is_alternate, |text| self.symbols.value(text));
        let mut values = values.map_err(|reason| statement.error(reason))?;
        // In the alternate syntax, `local` makes labels that are new in each call.
        let is_local = |own: &&Statement| self.is_alternate && own.parts().0 == "local";
        let locals =
            definition.body.iter().filter(is_local).flat_map(|own| own.parts().1.split(',').map(str::trim_ascii));
        values.extend(locals.map(|name| (name.to_owned(), format!(".LL{}_{name}", self.calls))));
        let body: Vec<&Statement> = definition.body.iter().filter(|own| !is_local(own)).collect();

        let call = statement.origin.call.clone().unwrap_or_else(|| word(&statement.code).0.into());
        let caller = Origin { call: Some(call), ..statement.origin.clone() };
        let body = self.instantiate(&body, values, Some(&caller), depth)?;
        self.calls += 1;
        self.run(&body, depth).map(drop)
    }

    /// `body` with `values` for its parameters, as a part of the call that `caller` makes.
    fn instantiate(
        &mut self,
        body: &[&Statement],
        values: Vec<(String, String)>,
        caller: Option<&Origin>,
        depth: usize,
    ) -> Result<Vec<Statement>, Message> {
        let (bindings, mut statements) =
            (Bindings { values, serial: self.calls, is_alternate: self.is_alternate }, Vec::new());
        for own in body {
            let text = bindings.apply(&own.text, self.fuel);
            self.spend(own, text.as_ref().map_or(self.fuel, String::len), depth)?;
            let Origin { outermost, call, .. } = caller.unwrap_or(&own.origin).clone();
            statements.extend(split(
                &text.unwrap_or_default(),
                self.marks,
                Origin { outermost, call, ..own.origin.clone() },
                false,
            )?);
        }
        Ok(statements)
    }

    fn repeat(&mut self, statement: &Statement, body: &[Statement], depth: usize) -> Result<(), Message> {
        let (directive, operands) = statement.parts();
        if directive == ".rept" {
            for _ in 0..self.symbols.value(operands).map_err(|reason| statement.error(reason))? {
                self.spend(statement, 0, depth)?;
                if self.run(body, depth)? {
                    break;
                }
            }
            return Ok(());
        }
        let (name, list) = word(operands);
        let list = scrubbed(list.trim_ascii_start().trim_start_matches(','));
        let (mut values, mut rest) = (Vec::new(), &*list);
        while !rest.is_empty() && directive == ".irp" {
            let value;
            (value, rest) = next(rest, self.is_alternate);
            values.push(value);
        }
        values.extend(rest.trim_matches('"').chars().filter(|&own| own != ' ').map(String::from));
        values.extend(values.is_empty().then(String::new));
        for value in values {
            let body = self.instantiate(&Vec::from_iter(body), vec![(name.to_owned(), value)], None, depth)?;
            if self.run(&body, depth)? {
                break;
            }
        }
        Ok(())
    }

    /// The assembler looks in the working directory and then in those of `-I`. Last comes the including file's own.
    fn include(&mut self, statement: &Statement, depth: usize) -> Result<(), Message> {
        let name = crate::text::readable(statement.parts().1.trim_matches('"'));
        let beside = statement.origin.file.as_deref().or(self.settings.path.as_ref()).and_then(|path| path.parent());
        let folders = self.settings.include_folders.iter().map(PathBuf::as_path);
        let path = [Path::new("")]
            .into_iter()
            .chain(folders)
            .chain(beside)
            .map(|folder| folder.join(&name))
            .find(|path| path.is_file());
        let unreadable = |cause: String| {
            statement.error(format!("cannot include `{name}`: {cause}")).with_help("give its folder with `-I`")
        };
        let path = path.ok_or_else(|| unreadable("there is no such file".into()))?;
        let text = crate::text::read_included(&path).map_err(unreadable)?;
        self.spend(statement, text.len(), depth)?;
        self.output.included.push(path.clone());
        let origin = Origin { file: Some(Arc::new(path)), line: 1, ..statement.origin.clone() };
        self.run(&split(&text, self.marks, origin, false)?, depth).map(drop)
    }
}

/// Takes from `rest` what lies before the `closer` that goes with `start`. Each of `openers` has a closer of its own.
fn enclosed<'s>(
    start: &Statement,
    rest: &mut &'s [Statement],
    openers: &[&str],
    closer: &str,
) -> Result<&'s [Statement], Message> {
    let mut depth = 1;
    let closes = |statement: &Statement| {
        let name = statement.parts().0;
        depth += i32::from(openers.contains(&&*name)) - i32::from(name == closer);
        depth == 0
    };
    let end = rest
        .iter()
        .position(closes)
        .ok_or_else(|| start.error(format!("this `{}` has no `{closer}`", start.parts().0)))?;
    let body = &rest[..end];
    *rest = &rest[end + 1..];
    Ok(body)
}
