//! What lies outside procedures, for TI's assembler. The source is in its syntax already, so nearly all passes through.

use super::Listing;
use super::directives::{is_gnu, refuse_stray};
use crate::Message;
use crate::c6x::error;
use crate::c6x::outline::{Outline, Procedure};
use crate::c6x::text::Line;

/// Writes the label of `procedure`, and marks a function for the debugger.
pub(super) fn start(procedure: &Procedure<'_>, out: &mut Listing) {
    let label = &procedure.head.label;
    match procedure.is_named_function() {
        true if !label.is_empty() => out.row(format!("{label}: .asmfunc"), ""),
        // The marker needs a name on its own line, and the function has had its name already.
        true => out.row(format!("$PW$F${}: .asmfunc", procedure.name), ""),
        false => out.label(label),
    }
}

/// Writes scheduled code as it stands. The assembler chooses the units that it leaves out.
pub(super) fn packet(lines: &[&Line], out: &mut Listing) {
    for line in lines {
        out.label(&line.label);
        let operands = format!("{} {}", line.unit, line.operands);
        out.instruction(line.parallel, &line.guard, &line.word, operands.trim_ascii(), &line.comment);
    }
}

/// Writes a line that is not an instruction.
pub(super) fn directive(line: &Line, outline: &Outline<'_>, out: &mut Listing) -> Result<(), Message> {
    let keyword = line.keyword();
    refuse_stray(&keyword)?;
    let statement = match &*keyword {
        // Any other constant has been replaced wherever it was used.
        ".set" if !outline.globals.contains(&*line.label) => return Ok(()),
        "" | ".type" | ".size" | ".no_mdep" | ".mptr" | ".trip" => String::new(),
        ".globl" | ".export" | ".import" => format!(".global {}", line.operands),
        ".balign" => format!(".align {}", line.operands),
        ".global" | ".weak" | ".text" | ".data" | ".bss" | ".nocmp" | ".space" => {
            format!("{keyword} {}", line.operands)
        }
        _ if is_gnu(&keyword) => {
            return Err(error(format!("TI's assembler has no `{keyword}`"))
                .with_help("use its own directive, or `--syntax gnu`"));
        }
        _ => format!("{keyword} {}", line.operands),
    };
    let label = if line.label.is_empty() { String::new() } else { format!("{}:", line.label) };
    out.row(format!("{label:7} {statement}"), &line.comment);
    Ok(())
}
