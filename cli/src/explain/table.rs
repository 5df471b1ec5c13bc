//! The explanation for a terminal.

use pipewright_targets::report::Report;

use super::facts;

pub fn table(file: &str, target: &str, functions: &[Report]) -> String {
    let mut text = format!("{file} on {target}; cycles are those of its description\n");
    if functions.is_empty() {
        text += "\nno function was scheduled\n";
    }
    for function in functions {
        text += &format!("\n{} (line {}; order: {})\n", function.name, function.line, function.algorithm);
        for region in &function.regions {
            text += &format!("  {}\n", facts::title(region));
            text.extend(facts::rows(region).iter().map(|(heading, row)| format!("    {heading:<15}{row}\n")));
        }
    }
    text
}
