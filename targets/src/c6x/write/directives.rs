//! TI's directives, as the GNU assembler spells them.

use rustc_hash::{FxHashMap, FxHashSet};

use super::Listing;
use crate::c6x::error;
use crate::c6x::outline::Outline;
use crate::c6x::text::{Line, constant, for_gnu, is_name, unescape, unquote};
use crate::{Message, Severity};

/// The bytes of an instruction.
const WORD: i64 = 4;

/// The GNU spelling of a directive that lays down data, and the bytes of each item.
fn data(keyword: &str) -> Option<(&'static str, i64)> {
    Some(match keyword {
        ".byte" | ".ubyte" | ".char" | ".uchar" | ".string" | ".cstring" => (".byte", 1),
        ".short" | ".ushort" | ".half" | ".uhalf" => (".short", 2),
        ".word" | ".uword" | ".int" | ".uint" | ".long" | ".ulong" => (".word", 4),
        ".float" => (".float", 4),
        ".double" => (".double", 8),
        _ => return None,
    })
}

/// The section that `line` switches to.
fn section(line: &Line) -> Option<&str> {
    match &*line.keyword() {
        ".text" => Some(".text"),
        ".data" => Some(".data"),
        ".sect" | ".section" => line.list().first().map(|name| unquote(name)),
        _ => None,
    }
}

/// Follows the sections of a file, since TI's assembler does two things unasked that the GNU one must be told: it
/// makes a section with code executable, and it aligns data.
pub(super) struct Sections<'l> {
    globals: &'l FxHashSet<&'l str>,
    executable: FxHashSet<&'l str>,
    current: &'l str,
    /// For each section, the greatest alignment asked for so far, and the bytes beyond a multiple of that.
    positions: FxHashMap<&'l str, (i64, i64)>,
}

impl<'l> Sections<'l> {
    pub fn of(outline: &'l Outline<'l>) -> Self {
        let (mut executable, mut current) = (FxHashSet::default(), ".text");
        for (position, lines) in outline.outside.iter().enumerate() {
            for line in lines.iter().copied().chain(outline.procedures.get(position).map(|procedure| procedure.head)) {
                current = section(line).unwrap_or(current);
                if line.is_instruction() || matches!(&*line.keyword(), ".cproc" | ".proc") {
                    executable.insert(current);
                }
            }
        }
        Self { globals: &outline.globals, executable, current: ".text", positions: FxHashMap::default() }
    }

    /// Starts the code of `line`.
    pub fn code<'o>(&mut self, out: &'o mut Listing, line: &Line) -> &'o mut Listing {
        if self.positions.get(self.current).is_some_and(|(_, offset)| offset % WORD != 0) {
            self.align(WORD, out);
        }
        self.positions.remove(self.current);
        out.label(&line.label);
        out
    }

    fn align(&mut self, bytes: i64, out: &mut Listing) {
        let (alignment, offset) = self.positions.entry(self.current).or_insert((1, 0));
        if bytes > *alignment || *offset % bytes != 0 {
            out.directive(format!(".balign {bytes}"));
            *offset = if bytes > *alignment { 0 } else { *offset + bytes - *offset % bytes };
            *alignment = bytes.max(*alignment);
        }
    }

    fn advance(&mut self, bytes: i64) {
        self.positions.entry(self.current).or_insert((1, 0)).1 += bytes;
    }

    /// Writes a line that is not an instruction.
    pub fn directive(&mut self, line: &'l Line, out: &mut Listing, messages: &mut Vec<Message>) -> Result<(), Message> {
        let (keyword, items) = (line.keyword(), line.list());
        if !line.comment.is_empty() || (line.label.is_empty() && keyword.is_empty()) {
            out.comment(&line.comment);
        }
        match (&*keyword, &items[..]) {
            (".set", _) if self.globals.contains(&*line.label) => {
                out.directive(format!(".set {}, {}", line.label, for_gnu(&line.operands)?));
            }
            (".set", _) => {}
            (".usect", [name, size, rest @ ..]) => reserve(&line.label, unquote(name), size, rest.first(), out)?,
            (".usect", _) => return Err(error("`.usect` needs a section and a size")),
            (".bss", [name, size, rest @ ..]) => reserve(name, ".bss", size, rest.first(), out)?,
            _ => {
                data(&keyword).into_iter().for_each(|(_, bytes)| self.align(bytes, out));
                if keyword == ".align" || keyword == ".balign" {
                    self.align(alignment(items.first())?, out);
                }
                out.label(&line.label);
                return self.labelled(line, &keyword, &items, out, messages);
            }
        }
        Ok(())
    }

    /// Writes what follows the label of `line`.
    fn labelled(
        &mut self,
        line: &'l Line,
        keyword: &str,
        items: &[&str],
        out: &mut Listing,
        messages: &mut Vec<Message>,
    ) -> Result<(), Message> {
        self.current = section(line).unwrap_or(self.current);
        refuse_stray(keyword)?;
        match (keyword, items) {
            ("" | ".align" | ".balign", _) => {}
            _ if line.is_for_listing() => {}
            _ if line.keeps_section() => {
                let note = line.at.note(format!("`{keyword}` is for TI's linker, and is left out"));
                messages.push(note.with_help("if you link with `--gc-sections`, name the section in a `KEEP`"));
            }
            (".def" | ".ref" | ".export" | ".import", _) => out.directive(format!(".global {}", items.join(", "))),
            (".sect", [_]) if self.current == ".text" || self.current == ".data" => out.directive(self.current),
            (".sect", [_]) => {
                let is_constant = [".const", ".rodata"].iter().any(|start| self.current.starts_with(start));
                let is_code = self.executable.contains(self.current) || self.current.starts_with(".text");
                let flags = if is_code {
                    "ax"
                } else if is_constant {
                    "a"
                } else {
                    "aw"
                };
                out.directive(format!(".section {}, \"{flags}\", @progbits", quoted(self.current)));
            }
            (".sect", _) => return Err(error("`.sect` takes the name of one section")),
            (".space", [size]) => {
                let bytes = size_of(size)?;
                self.advance(bytes);
                out.directive(format!(".space {bytes}"));
            }
            (".no_mdep" | ".mptr" | ".trip", _) => {
                let message = Message::new(Severity::Warning, format!("`{keyword}` has no effect outside a procedure"));
                messages.push(line.at.place(message.with_help("move it below the `.cproc` or `.proc`")));
            }
            (".cdecls" | ".struct" | ".union" | ".field" | ".mlib" | ".bes" | ".label", _) => {
                return Err(error(format!("the GNU assembler has nothing like `{keyword}`"))
                    .with_help("write its constants with `.set`, and its data with `.word`"));
            }
            _ if data(keyword).is_some() => self.data(keyword, items, out)?,
            _ => {
                if !is_gnu(keyword) {
                    messages.push(line.at.warning(format!("`{}` is not known, and is copied as it is", line.word)));
                }
                // It may have laid down any number of bytes.
                self.positions.remove(self.current);
                out.directive(format!("{keyword} {}", line.operands));
            }
        }
        Ok(())
    }

    fn data(&mut self, keyword: &str, items: &[&str], out: &mut Listing) -> Result<(), Message> {
        let Some((spelling, bytes)) = data(keyword) else { return Ok(()) };
        let mut values = Vec::new();
        for (position, item) in items.iter().enumerate() {
            match item.strip_prefix('"').and_then(|text| text.strip_suffix('"')) {
                Some(text) if keyword == ".cstring" => {
                    values.extend(unescape(text)?.iter().map(u32::to_string));
                    // A string ends before the next one. Numbers that follow it are a part of it.
                    values.extend(items.get(position + 1).filter(|next| next.starts_with('"')).map(|_| "0".to_owned()));
                }
                Some(text) => values.extend(text.replace("\"\"", "\"").chars().map(|byte| u32::from(byte).to_string())),
                None if matches!(spelling, ".float" | ".double") => values.push((*item).to_owned()),
                None => values.push(for_gnu(item)?),
            }
        }
        values.extend((keyword == ".cstring").then(|| "0".to_owned()));
        self.advance(bytes * values.len() as i64);
        values.chunks(16).for_each(|row| out.directive(format!("{spelling} {}", row.join(", "))));
        Ok(())
    }
}

/// Refuses a directive that only a procedure can have.
pub(super) fn refuse_stray(keyword: &str) -> Result<(), Message> {
    const OF_PROCEDURES: &str = ".reg .rega .regb .map .circ .pref .reserve .mdep .volatile .call .return";
    if OF_PROCEDURES.split(' ').any(|own| own == keyword) {
        return Err(
            error(format!("`{keyword}` is outside any procedure")).with_help("move it below a `.cproc` or `.proc`")
        );
    }
    Ok(())
}

/// Whether it is one of the GNU assembler's own directives that compilers write.
pub(super) fn is_gnu(keyword: &str) -> bool {
    const KNOWN: &str = ".global .globl .weak .local .hidden .protected .text .data .bss .section .pushsection .popsection .type .size \
                         .file .ident .loc .arch .c6xabi_attribute .nocmp .p2align .zero .skip .space .ascii .asciz .hword \
                         .quad .2byte .4byte .8byte .comm .lcomm .scomm .cantunwind .endp";
    KNOWN.split_ascii_whitespace().any(|known| known == keyword) || keyword.starts_with(".cfi_")
}

/// Reserves `size` bytes for `name` in `section`, which has no contents.
fn reserve(name: &str, section: &str, size: &str, aligned: Option<&&str>, out: &mut Listing) -> Result<(), Message> {
    if !name.is_empty() && !is_name(name) {
        return Err(error(format!("`{name}` cannot be the name of a symbol")));
    }
    out.directive(format!(".pushsection {}, \"aw\", @nobits", quoted(section)));
    out.directive(format!(".balign {}", alignment(aligned)?));
    out.label(name);
    out.directive(format!(".space {}", size_of(size)?));
    out.directive(".popsection");
    Ok(())
}

fn size_of(text: &str) -> Result<i64, Message> {
    Some(constant(text)?).filter(|&bytes| bytes >= 0).ok_or_else(|| error("a size cannot be negative"))
}

fn alignment(text: Option<&&str>) -> Result<i64, Message> {
    let bytes = text.filter(|text| !text.is_empty()).map_or(Ok(1), |text| size_of(text))?;
    if bytes.count_ones() == 1 {
        Ok(bytes)
    } else {
        Err(error(format!("an alignment is a power of two, and {bytes} is not")))
    }
}

fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\""))
}
