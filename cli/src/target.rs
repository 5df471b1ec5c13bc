//! What `TARGET` means on the command line, and `pipewright targets`.

use std::borrow::Cow;
use std::path::Path;

use pipewright::Machine;
use pipewright_mdl::compile::{self, Compilation};

use crate::failure::{Failure, say};
use crate::files;

const SHIPPED: [&str; 4] = ["cortex-a8", "cortex-a9", "c64x+", "c674x"];

/// Compiles the description that `target` names: a shipped one, or a file.
pub fn description(target: &str) -> Result<Compilation, Failure> {
    if let Some(name) = SHIPPED.iter().find(|name| name.eq_ignore_ascii_case(target)) {
        return Ok(compile::shipped(name));
    }
    let path = Path::new(target);
    if files::is_standard(path) {
        return Ok(compile::text("<stdin>", &String::from_utf8_lossy(&files::read(path)?)));
    }
    if path.is_file() || path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("mdl")) {
        return Ok(compile::file(path));
    }
    let names = SHIPPED.join(", ");
    Err(Failure::Usage(format!("unknown target `{target}`\n  help: give one of {names}, or the path of an .mdl file")))
}

/// The one machine that `target` names.
pub fn machine(target: &str) -> Result<Cow<'static, Machine>, Failure> {
    description(target)?.into_machine().map(Cow::Owned).map_err(|error| {
        say(error);
        Failure::Reported
    })
}

/// Prints each shipped target with the first line of its description.
pub fn list() -> Result<(), Failure> {
    let mut text = String::new();
    for name in SHIPPED {
        text += &format!("{name:<12}{}\n", machine(name)?.doc.lines().next().unwrap_or_default());
    }
    files::print(text)
}
