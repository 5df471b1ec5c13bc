//! No description makes the compiler panic, hang or overflow its stack.

use pipewright_mdl::compile;
use proptest::prelude::*;
use proptest::sample::Index;

use crate::messages;

#[track_caller]
fn refuses(items: &str, message: &str) {
    let text = format!("cpu t {{ allow unused_units;  bank R: 32 = r0..r7;  unit a, b;\n{items} }}");
    assert_eq!(messages(&compile::text("t.mdl", &text)), [message]);
}

/// `count` lines, each made from its number and the next.
fn chain(count: usize, line: impl Fn(usize, usize) -> String) -> String {
    (0..count).map(|number| line(number, number + 1) + "\n").collect()
}

#[test]
fn brackets_nest_to_the_limit_and_no_further() {
    let nested =
        |depth: usize| format!("class x {{ use a;  latency {}1{}; }}", "-(0 - ".repeat(depth), ")".repeat(depth));
    crate::machine(&format!("cpu t {{ unit a;  {} }}", nested(30)));
    refuses(&nested(31), "brackets nest more than 32 deep");
}

#[test]
fn long_chains_of_definitions_are_refused() {
    let deep = "definitions and operators nest more than 128 deep";
    let lets = chain(500, |own, next| format!("let l{own} = l{next};"));
    refuses(&format!("{lets} let l500 = a;  class x {{ use l0; }}"), deep);
    let consts = chain(500, |own, next| format!("const c{own} = c{next};"));
    refuses(&format!("{consts} const c500 = 1;  class x {{ use a;  latency c0; }}"), deep);
    let groups = chain(500, |own, next| format!("group g{own} = g{next};"));
    refuses(&format!("{groups} group g500 = x;  class x {{ use a; }}  time g0 {{}}"), deep);
    let operands = chain(500, |own, next| format!("operand O{own} = \"({{O{next}}})\";"));
    refuses(&format!("{operands} operand O500 = R;  insn x = x \"{{O0}}\";  time x {{ use a; }}"), deep);
    refuses(&(chain(500, |own, next| format!("alias n{own} = n{next};")) + "alias n500 = r0;"), deep);
    refuses("insn x = x \"{out d: R}, {m: R => m}\" { d = m; }  time x { use a; }", deep);
}

#[test]
fn what_multiplies_is_bounded() {
    refuses(&format!("insn x = {} \"\";", "{a,b,c,d,e,f,g,h}".repeat(6)), "this makes more than 32768 mnemonics");
    refuses(&format!("insn x = x \"{}\";", "{list(R, 1..64)}".repeat(4)), "`x` has more than 32768 forms");
    refuses(&format!("insn x = x \"{}\";", "{R}".repeat(65)), "`x` has more than 64 operands");
    let units = |letter: char| chain(400, |own, _| format!("{letter}{own},")).trim_end_matches(",\n").to_owned();
    let (left, right) = (units('l'), units('r'));
    let exclusion = format!("unit {left}, {right};  exclusion {left}: {right};  class x {{ use {left}, {right}; }}");
    refuses(&exclusion, "the constraints need more than 250000 tests");
    refuses("bank V: 8 = v0..v255;", "there are more than 256 register units");
    refuses(&chain(4095, |own, _| format!("unit u{own};")), "there are more than 4096 units");
}

#[test]
fn work_is_bounded() {
    let doubling = chain(40, |own, next| format!("let l{own} = l{next} & l{next};"));
    let items = format!("{doubling} let l40 = a*4096;  class x {{ use l0; }}");
    refuses(&items, "the description takes too much work to expand");
}

#[test]
fn text_is_bounded() {
    refuses(&" ".repeat(2 << 20), "`t.mdl` is larger than 2 MiB");
    refuses(&";".repeat(250_000), "the description has more than 250000 words and signs");
    refuses(&format!("unit {};", "u".repeat(257)), "this word is longer than 256 characters");
    refuses(&format!("let l({}p) = a;", chain(64, |own, _| format!("p{own},"))), "there are more than 64 parameters");
    let imports = compile::text("t.mdl", &"import c6000;".repeat(257));
    assert_eq!(messages(&imports), ["there are more than 256 imports"]);
}

#[test]
fn a_line_too_long_to_show_still_has_its_place() {
    let compilation = compile::text("t.mdl", &format!("cpu t {{\n{}class x {{ use a; }} }}", " ".repeat(100_000)));
    assert_eq!(crate::printed(&compilation), "error: unknown unit `a`\n--> t.mdl:2:100015");
}

#[test]
fn errors_are_bounded() {
    let text = format!("cpu t {{ {} }}", chain(300, |own, _| format!("class c{own} {{ use u{own}; }}")));
    let compilation = compile::text("t.mdl", &text);
    assert_eq!(messages(&compilation)[99..], ["unknown unit `u99`", "stopping after 100 errors"]);
}

/// The examples of the reference, cut into words, numbers and signs.
fn examples() -> Vec<Vec<String>> {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/language.md")).unwrap();
    let tokens = |example: &str| {
        let characters: Vec<_> = example.split("```").next().unwrap().chars().collect();
        let is_word = |character: &char| character.is_alphanumeric() || *character == '_';
        let joined = |left: &char, right: &char| is_word(left) && is_word(right) || *right == ' ';
        characters.chunk_by(joined).map(String::from_iter).collect()
    };
    page.split("```mdl").skip(1).filter(|example| !example.contains("import")).map(tokens).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    /// A word is replaced by another of its kind, so that most mutants get past the parser.
    #[test]
    fn a_mutated_example_gives_a_machine_or_an_error(example: Index, edits in prop::collection::vec(any::<(Index, Index, u8)>(), 1..4)) {
        let mut tokens = example.get(&examples()).clone();
        let kind = |token: &str| token.chars().next().map(|first| (first.is_alphabetic(), first.is_numeric()));
        for (place, other, edit) in edits {
            let place = place.index(tokens.len());
            let alike: Vec<_> = tokens.iter().filter(|token| kind(token) == kind(&tokens[place])).cloned().collect();
            tokens[place] = match edit % 16 {
                0 => String::new(),
                1..4 => other.get(&["0 ", "255 ", "256 ", "4096 ", "65536 ", "9223372036854775807 ", "é"]).to_string(),
                _ => other.get(&alike).clone(),
            };
        }
        let compilation = compile::text("t.mdl", &tokens.concat());
        prop_assert_eq!(compilation.machines.is_empty(), compilation.errors().count() > 0);
    }
}
