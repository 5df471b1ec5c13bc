//! Follows the directives from the top of the file to its end.

use rustc_hash::{FxHashMap, FxHashSet};

use super::symbols::Meaning;
use super::{Item, ItemId, Kind, Mode, Opacity, Source, word};
use crate::Message;
use crate::arm::decode::Lexicon;
use crate::arm::registers::Arm;
use crate::gnu::{cuts, is_data, is_for_preprocessor};

const EHABI: &[&str] = &[".save", ".vsave", ".pad", ".setfp", ".movsp", ".unwind_raw"];
/// Directives that define the symbol which they name first, as their second operand says.
const DEFINITIONS: &[&str] = &[".set", ".equ", ".equiv", ".eqv", ".thumb_set", ".weakref"];
/// Directives that define it as the address of new storage.
const COMMONS: &[&str] = &[".comm", ".common", ".lcomm", ".tls_common"];
/// The value of the attribute `Tag_CPU_arch` for ARMv8-A. Those of later architectures are greater.
const ARMV8: u32 = 14;
/// Directives that only TI's tools have.
const TI: &[&str] = &[".cproc", ".proc", ".endproc", ".reg", ".trip", ".sect"];

pub(super) fn scan<'s>(arm: &Arm<'_>, text: &'s str, code: &'s str) -> Result<Source<'s>, Message> {
    let source = Source { has_stack_protector: code.contains("__stack_chk_"), ..Source::default() };
    let mut scanner = Scanner { arm, source, state: State::default() };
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
        scanner.source.items.push(item);
    }
    match scanner.state.open.last().or(scanner.state.open_cfi.as_ref()) {
        Some(&(name, line)) => Err(Message::error(line, format!("the file ends before this `{name}` is closed"))
            .with_help("see whether the file was cut off")),
        None => Ok(scanner.source),
    }
}

struct Scanner<'a, 's> {
    arm: &'a Arm<'a>,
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
    is_function_next: bool,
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
                self.source.symbols.define_label(item, id, std::mem::take(&mut self.state.is_function_next));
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
            let message =
                Message::error(item.line, format!("`{}` is TI assembly, not GNU assembly for ARM", item.name));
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
        let lexicon = Lexicon { arm: self.arm, symbols: &self.source.symbols, at: id };
        let (name, meaning, kind) = if is_alias {
            (item.name, lexicon.named(rest.trim_ascii()).map_or(Meaning::Unknown, Meaning::Register), Kind::Alias)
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
            let kind = if names_here { Kind::Opaque(Opacity::NamesAddress) } else { Kind::Directive };
            let meaning = lexicon.value(value).map_or(Meaning::Unknown, Meaning::Number);
            self.source.symbols.equate(name, value.trim_ascii());
            (name, meaning, kind)
        };
        if self.state.open.is_empty() {
            self.source.symbols.define(name, id, meaning, kind == Kind::Alias);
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
            ".thumb" | ".force_thumb" | ".thumb_func" | ".arm" | ".code" | ".syntax" | ".include" if is_inside => {
                self.doubt(item.line);
            }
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
        let lower = || first.to_ascii_lowercase();
        let (state, subsection) = (&mut self.state, if first.is_empty() { "0" } else { first });
        match name {
            ".inst" | ".inst.n" | ".inst.w" => return Kind::Instruction,
            _ if !name.starts_with('.') => return Kind::Instruction,
            ".loc" => return Kind::Location,
            _ if is_data(name) => return Kind::Data,
            ".org" | ".reloc" | ".tlsdescseq" => {
                return Kind::Opaque(Opacity::FixesAddress);
            }
            ".include" => self.doubt(item.line),

            ".cfi_startproc" => (state.mode.has_cfi, state.open_cfi) = (true, Some((item.name, item.line))),
            ".cfi_endproc" => (state.mode.has_cfi, state.open_cfi) = (false, None),
            ".fnstart" | ".fnend" => state.mode.has_ehabi = name == ".fnstart",
            ".cfi_sections" => {}
            _ if name.starts_with(".cfi_") || EHABI.contains(&name) => return Kind::Unwind,

            ".arm" | ".thumb" | ".force_thumb" => state.mode.is_thumb = name != ".arm",
            ".code" => state.mode.is_thumb = first == "16",
            ".thumb_func" => (state.mode.is_thumb, state.is_function_next) = (true, true),
            ".syntax" => state.mode.is_unified = lower() == "unified",
            ".arch" | ".cpu" => {
                state.mode.lacks_thumb2 = lacks_thumb2(&lower());
                self.source.has_atomic_pairs |= !lacks_large_addresses(&lower());
            }
            ".arch_extension" => self.source.has_atomic_pairs |= lower() == "virt",
            ".fpu" => state.mode.has_d32 = lower().contains("neon") || ["vfpv3", "vfpv4"].contains(&&*lower()),
            ".eabi_attribute" if ["68", "Tag_Virtualization_use"].contains(&first) => {
                self.source.has_atomic_pairs |= matches!(arguments.next(), Some("2" | "3"));
            }
            ".eabi_attribute" if ["6", "Tag_CPU_arch"].contains(&first) => {
                self.source.has_atomic_pairs |= arguments.next().and_then(|number| number.parse().ok()) >= Some(ARMV8);
            }
            ".eabi_attribute" if ["14", "Tag_ABI_PCS_R9_use"].contains(&first) => {
                self.source.reserves_r9 = arguments.next() != Some("0");
            }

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
    }
}

/// Whether the architecture or the core of this name has only the 16-bit Thumb instructions, or little more.
fn lacks_thumb2(name: &str) -> bool {
    let is_small = ["cortex-m0", "cortex-m1", "cortex-m23", "armv8-m.base"].iter().any(|small| name.starts_with(small));
    let is_recent = ["armv7", "armv8", "armv9", "cortex", "generic"].iter().any(|recent| name.starts_with(recent));
    is_small || !(is_recent || name.contains("t2"))
}

/// Whether the architecture or the core of this name is known to lack LPAE, which makes `ldrd` and `strd` atomic.
fn lacks_large_addresses(name: &str) -> bool {
    let name = name.split('+').next().unwrap_or(name);
    let is_old = name.starts_with("arm") && !["armv7ve", "armv8", "armv9"].iter().any(|new| name.starts_with(new));
    is_old || ["cortex-a5", "cortex-a8", "cortex-a9", "generic"].contains(&name) || name.starts_with("cortex-m")
}
