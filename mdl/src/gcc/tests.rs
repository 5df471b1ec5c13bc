use proptest::prelude::*;

use super::*;

const TOY: &str = r#"
(define_automaton "toy_issue, toy_divide")
(define_attr "type" "alu,div" (const_string "alu"))
(define_insn "add" [(set (match_operand:SI 0 "" "=r") (const_int 0))] "" { if (x) { return "a;(\""; } })

;; Two pipes,
;; of which the first is preferred.
(define_cpu_unit "p-0, p-1" "toy_issue") ; not about the port
(define_query_cpu_unit "port" "toy_issue")
(define_cpu_unit "div" "toy_divide")
(define_reservation "pipe" "p-0 | p-1")
/* (define_cpu_unit "gone") */
(final_presence_set "p-1" "p-0")
(absence_set "p-0" "p-1 port")
(exclusion_set "port" "p-1")

(define_insn_reservation "1alu" 1 (eq_attr "type" "alu") "pipe, port")
(define_insn_reservation "div" 9
  (eq_attr "type"
           "div")
  "p-0 + (div, nothing)*2, \
   p-0 | p-1")
(define_insn_reservation "div_twice" 0 (const_int 0) ("div + div*2"))

(define_bypass 3 "div*" "1alu, gone")
(define_bypass 2 "d[a-j]?" "*")
(define_bypass 1 "div" "1alu" "is_early_p")
"#;

fn parse(text: &str) -> Result<Port, Error> {
    Port::parse("toy.md".as_ref(), text.as_bytes())
}

fn refusal(text: &str) -> String {
    parse(text).and_then(|port| port.automata()).unwrap_err().to_string()
}

/// A port with one automaton of the units `a` to `d`, and a class for each reservation.
fn small(preamble: &str, reservations: &[&str]) -> String {
    let class = |(index, text)| format!("(define_insn_reservation \"k{index}\" 1 (const_int 1) \"{text}\")\n");
    let classes: String = reservations.iter().enumerate().map(class).collect();
    format!("(define_cpu_unit \"a, b, c, d\") {preamble}\n{classes}")
}

fn states(preamble: &str, reservations: &[&str]) -> usize {
    parse(&small(preamble, reservations)).unwrap().automata().unwrap()[0].states
}

fn read_files(files: &[(&str, &str)]) -> Result<Port, Error> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("sub")).unwrap();
    files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
    Port::read(&folder.path().join(files[0].0))
}

#[test]
fn a_port_becomes_readable_text() {
    let translation = parse(TOY).unwrap().translate();
    insta::assert_snapshot!(translation.text);
    let omissions =
        [(Omission::Condition, 3), (Omission::GuardedBypass, 1), (Omission::UnmatchedName, 1), (Omission::Query, 1)];
    assert_eq!(translation.omissions, omissions.into());
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let clean = parse(TOY).unwrap().translate().text;
    let saved = format!("\u{feff}{}", TOY.replace('\n', "\r\n").replace("  ", "\t"));
    let bytes = [saved.as_bytes(), b"; caf\xe9"].concat();
    assert_eq!(Port::parse("toy.md".as_ref(), &bytes).unwrap().translate().text, clean);
}

#[test]
fn includes_are_found_from_the_top_file_and_unrelated_files_are_separate_cores() {
    let class = |name: &str, unit: &str| format!("(define_insn_reservation \"{name}\" 1 (const_int 1) \"{unit}\")");
    let port = read_files(&[
        ("top.md", &format!("{} (include \"sub/big.md\") (include \"4k.md\")", class("idle", "nothing"))),
        ("sub/big.md", "(define_cpu_unit \"a\") (include \"vector.md\")"),
        ("vector.md", &class("v", "a")),
        ("4k.md", &format!("(define_cpu_unit \"b\") {}", class("s", "b"))),
    ]);
    let text = port.unwrap().translate().text;
    let headings: Vec<_> = text.lines().filter(|line| line.ends_with('{')).collect();
    assert_eq!(headings, ["abstract cpu top {", "cpu big extends top {", "cpu top-4k extends top {"]);
}

#[test]
fn a_file_that_includes_itself_or_a_directory_is_refused() {
    let refusal = |text| read_files(&[("top.md", text)]).unwrap_err().to_string();
    assert!(refusal("(include \"top.md\")").ends_with("top.md:1: the depth of includes exceeds the limit of 32"));
    assert!(refusal("\n(include \"sub\")").contains("top.md:2: cannot include `sub`: it is not a regular file"));
}

#[test]
fn choices_are_first_fit_unless_the_port_says_ndfa() {
    // Empty, `a`, `b`, both. With the choice open, "either" is a fifth state.
    assert_eq!(states("", &["a | b", "a", "b"]), 4);
    assert_eq!(states("(automata_option \"ndfa\")", &["a | b", "a", "b"]), 5);
}

#[test]
fn collapsing_tells_an_open_choice_from_a_settled_one() {
    let ndfa = "(automata_option \"ndfa\")";
    assert_eq!(states(ndfa, &["a | b"]), 3);
    assert_eq!(states(&format!("{ndfa} (automata_option \"collapse-ndfa\")"), &["a | b"]), 4);
}

#[test]
fn reservations_with_the_same_alternatives_take_the_order_of_the_first() {
    assert_eq!(states("", &["a | b", "b | a", "a"]), states("", &["a | b", "a"]));
}

#[test]
fn a_queried_unit_keeps_states_apart() {
    assert_eq!(states("(define_cpu_unit \"q\")", &["a, q"]), 2);
    assert_eq!(states("(define_query_cpu_unit \"q\")", &["a, q"]), 4);
}

#[test]
fn sets_constrain_units_and_pool_their_patterns() {
    assert_eq!(states("(exclusion_set \"a\" \"b\")", &["a", "b"]), 2);
    assert_eq!(states("(presence_set \"b\" \"a\")", &["a + b"]), 1);
    assert_eq!(states("(final_presence_set \"b\" \"a\")", &["a + b"]), 2);
    assert_eq!(states("(presence_set \"b\" \"a\") (presence_set \"b\" \"c\")", &["a", "b"]), 3);
}

#[test]
fn patterns_match_as_in_a_shell() {
    for (pattern, name) in [("*", ""), ("a*b*c", "axbbyc"), ("?[a-c][!x]", "zby"), ("[]]", "]"), ("a[", "a[")] {
        assert!(glob::matches(pattern, name), "{pattern}");
    }
    for (pattern, name) in [("a*b", "abc"), ("?", ""), ("[!a-c]", "b"), ("", "a")] {
        assert!(!glob::matches(pattern, name), "{pattern}");
    }
}

#[test]
fn a_mistake_gets_its_line_and_cause() {
    let texts = [
        String::new(),
        "; Nothing yet.".to_owned(),
        "# A heading".to_owned(),
        "(\0".to_owned(),
        "\n(define_insn \"x\"\n  [(set".to_owned(),
        "(define_cpu_unit\n \"a)".to_owned(),
        "/* (".to_owned(),
        "(define_cpu_unit a)".to_owned(),
        "(define_cpu_unit \"a\" \"missing\")".to_owned(),
        "(define_insn_reservation \"k\" -1 (const_int 1) \"nothing\")".to_owned(),
        small("\n(define_reservation \"a\" \"b\")", &[]),
        small("(define_reservation \"r\" \"s\") (define_reservation \"s\" \"a, r\")", &[]),
        small("", &["e"]),
        small("", &["a b"]),
        small("", &["(a, "]),
        small("", &["a*0"]),
    ];
    insta::assert_snapshot!(texts.map(|text| refusal(&text)).join("\n"));
}

#[test]
fn whatever_can_blow_up_has_a_limit() {
    let chain: String = (0..1000).map(|n| format!("(define_reservation \"r{n}\" \"r{}\")", n + 1)).collect();
    let cases = [
        (small("", &[&"(".repeat(100_000)]), "depth of parentheses"),
        (small("", &["a*4000*4000*4000*4000*4000*4000"]), "number of cycles"),
        (small("", &["(a | b)*100"]), "number of alternatives"),
        (small("", &["a*4000, (a | b)*14"]), "multiplied out"),
        (small(&format!("{chain} (define_reservation \"r1000\" \"a\")"), &[]), "use each other"),
        (small("", &[&"a,".repeat(1 << 19)]), "size of the form"),
        (small("", &[&*" ".repeat(1_000_000); 3]), "pipeline forms"),
        (format!("(define_insn {}", "[(".repeat(100_000)), "never closed"),
    ];
    for (text, cause) in cases {
        assert!(refusal(&text).contains(cause), "{cause}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_port_is_refused_with_its_name_or_translated(
        edits in proptest::collection::vec((0..TOY.len(), proptest::sample::select(&b"()[]{}\"\\;/*,|+ \n-0a\xc3"[..])), 1..4),
    ) {
        let mut bytes = TOY.as_bytes().to_vec();
        edits.into_iter().for_each(|(position, byte)| bytes[position] = byte);
        match Port::parse("toy.md".as_ref(), &bytes) {
            Err(error) => prop_assert!(error.to_string().starts_with("toy.md:")),
            Ok(port) => prop_assert!(port.translate().text.contains("cpu toy")),
        }
    }
}
