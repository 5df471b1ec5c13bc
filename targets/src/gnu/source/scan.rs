//! Follows the directives from the top of the file to its end.

use rustc_hash::{FxHashMap, FxHashSet};

use super::symbols::Meaning;
use super::{Facts, Item, ItemId, Kind, Mode, Opacity, Source, word};
use crate::Message;
use crate::gnu::decode::Lexicon;
use crate::gnu::registers::Core;
use crate::gnu::words::{cuts, is_data, is_for_preprocessor};

/// Directives that define the symbol which they name first, as their second operand says.
const DEFINITIONS: &[&str] = &[".set", ".equ", ".equiv", ".eqv", ".thumb_set", ".weakref"];
/// Directives that define it as the address of new storage.
const COMMONS: &[&str] = &[".comm", ".common", ".lcomm", ".tls_common"];
/// How the names of the sections for ordinary data start.
const DATA_SECTIONS: &[&str] = &[".rodata", ".srodata", ".data", ".sdata"];
/// Directives that only TI's tools have.
const TI: &[&str] = &[".cproc", ".proc", ".endproc", ".reg", ".trip", ".sect"];

pub(crate) fn scan<'s>(core: &Core<'_>, text: &'s str, code: &'s str) -> Result<Source<'s>, Message> {
    let facts = Facts { has_stack_protector: code.contains("__stack_chk_"), ..Facts::default() };
    let source = Source { facts, ..Source::default() };
    let mut scanner = Scanner { core, source, state: State::default() };
    scanner.state.sections.insert((".text", "0"), 0);
    let mut line = 1;
    for cut in cuts(text, code)? {
        let (name, operands) = word(&code[cut.code.clone()]);
        let name = if name.is_empty() { operands } else { name };
        let newlines = |text: &str| text.bytes().filter(|&byte| byte == b'\n').count();
        let mut item = Item {
            text: &text[cut.span.clone()],
            bare: &code[cut.span.clone()],
            name,
            operands: code[cut.code.start + name.len()..cut.code.end].trim_ascii_start(),
            line: line + newlines(&text[cut.span.start..cut.code.start]),
            kind: if cut.is_label { Kind::Label } else { Kind::Blank },
            mode: scanner.state.mode,
        };
        line += newlines(item.text);
        item.kind = scanner.classify(&item)?;
        if !matches!(item.kind, Kind::Blank | Kind::Location | Kind::Alias | Kind::Label) {
            scanner.state.is_among_code = item.kind == Kind::Instruction;
        }
        scanner.source.items.push(item);
    }
    match scanner.state.open.last().or(scanner.state.open_cfi.as_ref()) {
        Some(&(name, line)) => Err(Message::error(line, format!("the file ends before this `{name}` is closed"))
            .with_help("see whether the file was cut off")),
        None => Ok(scanner.source),
    }
}

struct Scanner<'a, 's> {
    core: &'a Core<'a>,
    source: Source<'s>,
    state: State<'s>,
}

#[derive(Default)]
struct State<'s> {
    mode: Mode,
    /// The macro definitions, repetitions and conditionals around this point, with their lines.
    open: Vec<(&'s str, usize)>,
    open_cfi: Option<(&'s str, usize)>,
    /// In lower case.
    macros: FxHashSet<String>,
    /// The line of a directive in some macro that changes what instructions mean.
    macro_doubt: Option<u32>,
    /// By name and subsection.
    sections: FxHashMap<(&'s str, &'s str), u32>,
    section: Section<'s>,
    previous: Section<'s>,
    pushed: Vec<(Section<'s>, Section<'s>)>,
    /// Whether the last statement that takes room or changes the mode was an instruction.
    is_among_code: bool,
}

/// A name and a subsection.
#[derive(Clone, Copy)]
struct Section<'s>(&'s str, &'s str);

impl Default for Section<'_> {
    fn default() -> Self {
        Self(".text", "0")
    }
}

impl<'s> Scanner<'_, 's> {
    fn classify(&mut self, item: &Item<'s>) -> Result<Kind, Message> {
        let id = self.source.items.next_idx();
        if item.name.is_empty() {
            if item.text.trim_ascii_start().strip_prefix('#').is_some_and(is_for_preprocessor) {
                self.state.mode.doubt.get_or_insert(item.line as u32);
            }
            return Ok(Kind::Blank);
        }
        if item.kind == Kind::Label {
            if !self.is_in_macro() {
                self.source.symbols.define_label(item, id, std::mem::take(&mut self.source.facts.is_function_next));
            }
            return Ok(Kind::Label);
        }
        if let Some(kind) = self.definition(item, id) {
            return Ok(kind);
        }
        if !item.name.starts_with('.') && self.state.macros.is_empty() && self.state.open.is_empty() {
            return Ok(Kind::Instruction);
        }
        let name = item.name.to_ascii_lowercase();
        if let Some(kind) = self.structure(item, &name) {
            return Ok(kind);
        }
        if TI.contains(&&*name) {
            let message = Message::error(item.line, format!("`{}` is TI assembly, not GNU assembly", item.name));
            return Err(message.with_help("for C6000 linear assembly, use `--target c64x+` or `--target c674x`"));
        }
        Ok(self.directive(item, &name))
    }

    fn is_in_macro(&self) -> bool {
        self.state.open.first().is_some_and(|(name, _)| name.eq_ignore_ascii_case(".macro"))
    }

    /// Notes that what follows may not mean what it seems to.
    fn doubt(&mut self, line: usize) {
        let doubt = if self.is_in_macro() { &mut self.state.macro_doubt } else { &mut self.state.mode.doubt };
        doubt.get_or_insert(line as u32);
    }

    /// Handles a statement that gives a symbol a register or a value.
    fn definition(&mut self, item: &Item<'s>, id: ItemId) -> Option<Kind> {
        let (second, rest) = word(item.operands);
        let is_alias = [".req", ".dn", ".qn"].iter().any(|directive| second.eq_ignore_ascii_case(directive));
        let lexicon = Lexicon { core: self.core, symbols: &self.source.symbols, at: id };
        let (name, meaning, kind) = if is_alias {
            // A type may follow the register. An alias of an alias has the type of that.
            let found = lexicon.leading(rest.trim_ascii()).filter(|(_, suffix)| word(suffix).1.is_empty());
            let inherited = self.source.symbols.type_of(rest.trim_ascii()).unwrap_or_default();
            let suffix = found.map(|(_, suffix)| suffix).filter(|suffix| !suffix.is_empty()).unwrap_or(inherited);
            self.source.symbols.give_type(item.name, suffix);
            (item.name, found.map_or(Meaning::Unknown, |(name, _)| Meaning::Register(name)), Kind::Alias)
        } else if item.is(".unreq") {
            (second, Meaning::Nothing, Kind::Alias)
        } else {
            let (name, value) = match item.operands.strip_prefix('=') {
                Some(value) => (item.name, value.trim_start_matches('=')),
                None if COMMONS.iter().any(|name| item.is(name)) => (second, ""),
                None if DEFINITIONS.iter().any(|name| item.is(name)) => {
                    (second, rest.trim_ascii_start().strip_prefix(',').unwrap_or(rest))
                }
                None => return None,
            };
            let names_here = super::mentions(value).any(|(name, _)| name == ".");
            let meaning = lexicon.value(value).map_or(Meaning::Unknown, Meaning::Number);
            let kind = if names_here {
                Kind::Opaque(Opacity::NamesAddress)
            } else if self.state.is_among_code && meaning != Meaning::Unknown {
                self.source.symbols.mark_inline(name);
                Kind::Alias
            } else {
                Kind::Directive
            };
            self.source.symbols.equate(name, value.trim_ascii());
            (name, meaning, kind)
        };
        if self.state.open.is_empty() {
            self.source.symbols.define(name, id, meaning, is_alias || item.is(".unreq"));
            return Some(kind);
        }
        self.source.symbols.obscure(name);
        Some(Kind::Opaque(Opacity::Structure))
    }

    /// Handles macros, repetitions, conditionals, and all that lies within them.
    fn structure(&mut self, item: &Item<'s>, name: &str) -> Option<Kind> {
        let is_inside = !self.state.open.is_empty();
        match name {
            ".macro" => {
                self.state.macros.insert(word(item.operands).0.to_ascii_lowercase());
                self.state.open.push((item.name, item.line));
            }
            ".rept" | ".irp" | ".irpc" => self.state.open.push((item.name, item.line)),
            _ if name.starts_with(".if") => self.state.open.push((item.name, item.line)),
            ".endm" | ".endr" | ".endif" => _ = self.state.open.pop(),
            _ if is_inside && (name == ".include" || self.core.quirks.changes_meaning(name)) => self.doubt(item.line),
            _ if is_inside && item.operands.contains(".req") && item.bare.contains('\\') => self.doubt(item.line),
            _ if self.state.macros.contains(name) => {
                self.state.mode.doubt = self.state.mode.doubt.or(self.state.macro_doubt);
                return Some(Kind::Opaque(Opacity::MacroCall));
            }
            _ if !is_inside => return None,
            _ => {}
        }
        Some(Kind::Opaque(Opacity::Structure))
    }

    fn directive(&mut self, item: &Item<'s>, name: &str) -> Kind {
        let mut arguments = item.operands.split(',').map(|argument| argument.trim_ascii().trim_matches('"'));
        let first = arguments.next().unwrap_or_default();
        if let Some(kind) =
            self.core.quirks.directive(self.core, item, name, &mut self.state.mode, &mut self.source.facts)
        {
            return kind;
        }
        let (state, subsection) = (&mut self.state, if first.is_empty() { "0" } else { first });
        match name {
            ".inst" | ".inst.n" | ".inst.w" | ".insn" => return Kind::Instruction,
            _ if !name.starts_with('.') => return Kind::Instruction,
            ".loc" => return Kind::Location,
            _ if is_data(name) => return Kind::Data,
            ".org" | ".reloc" | ".tlsdescseq" | ".tlsdesccall" => {
                return Kind::Opaque(Opacity::FixesAddress);
            }
            ".include" => self.doubt(item.line),

            ".cfi_startproc" => (state.mode.has_cfi, state.open_cfi) = (true, Some((item.name, item.line))),
            ".cfi_endproc" => (state.mode.has_cfi, state.open_cfi) = (false, None),
            ".cfi_sections" => {}
            _ if name.starts_with(".cfi_") => return Kind::Unwind,

            ".variant_pcs" | ".variant_cc" => self.source.facts.has_other_convention = true,
            ".global" | ".globl" | ".weak" => {
                std::iter::once(first).chain(arguments).for_each(|name| self.source.symbols.export(name));
            }
            ".type" if item.operands.contains("function") || item.operands.contains("STT_FUNC") => {
                self.source.symbols.declare(word(first).0);
            }

            ".text" => self.enter(Section(".text", subsection)),
            ".data" | ".bss" => self.enter(Section(item.name, subsection)),
            ".subsection" => self.enter(Section(self.state.section.0, subsection)),
            ".section" => self.enter(Section(first, "0")),
            ".previous" => self.enter(self.state.previous),
            ".pushsection" => {
                state.pushed.push((state.previous, state.section));
                self.enter(Section(first, "0"));
            }
            ".popsection" => {
                let (previous, section) = state.pushed.pop().unwrap_or_default();
                self.enter(previous);
                self.enter(section);
            }
            _ => {}
        }
        Kind::Directive
    }

    fn enter(&mut self, section: Section<'s>) {
        let state = &mut self.state;
        let count = state.sections.len() as u32;
        state.previous = std::mem::replace(&mut state.section, section);
        state.mode.section = *state.sections.entry((section.0, section.1)).or_insert(count);
        state.mode.is_debug = section.0.starts_with(".debug");
        state.mode.is_data = DATA_SECTIONS.iter().any(|name| section.0.starts_with(name));
    }
}
