//! The symbols that exist before a file's first line.

use std::collections::BTreeMap;

use pipewright::Machine;

use crate::Settings;

/// The version of TI's assembler whose manual this dialect follows, 8.3.0, as that assembler gives it.
const ASSEMBLER_VERSION: &str = "8003000";

/// What TI's assembler defines for `machine` with its default options, overridden by what `settings` define.
pub(super) fn symbols<'s>(machine: &Machine, settings: &'s Settings) -> BTreeMap<&'s str, &'s str> {
    let floats = if machine.isa.families.iter().any(|family| family == "c67x") { "1" } else { "0" };
    // The symbol of a core is also true of the later cores that run its code.
    let groups: [(&[&str], &str); 6] = [
        (&["__TI_EABI__", "__TI_ELFABI__", ".LITTLE_ENDIAN", ".LARGE_MODEL"], "1"),
        (&[".BIG_ENDIAN", ".SMALL_MODEL"], "0"),
        (&[".TMS320C6X", ".TMS320C6400", ".TMS320C6400_PLUS"], "1"),
        (&[".TMS320C6700", ".TMS320C6700_PLUS", ".TMS320C6740"], floats),
        (&[".TMS320C6200", ".TMS320C6600"], "0"),
        (&["__TI_ASSEMBLER_VERSION__", ".ASSEMBLER_VERSION"], ASSEMBLER_VERSION),
    ];
    let predefined = groups.into_iter().flat_map(|(names, value)| names.iter().map(move |&name| (name, value)));
    predefined.chain(settings.defines.iter().map(|(name, value)| (name.trim_ascii(), value.trim_ascii()))).collect()
}
