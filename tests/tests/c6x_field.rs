//! What users' linear assembly holds: the inputs of `corpus/c6x/field`, and their kin.

use pipewright_targets::{Message, Severity};
use pipewright_tests::c6x::cores;
use pipewright_tests::{corpus, judge};

use crate::c6x::{code, find, function, position, quick, schedule_with, statements};

fn source(name: &str) -> String {
    String::from_utf8(corpus::read(&format!("c6x/field/{name}.sa"))).unwrap()
}

fn accepted_cases() -> Vec<std::path::PathBuf> {
    let mut paths = corpus::files("c6x/field", "sa");
    paths.retain(|path| !["ring_offset.sa", "newer_core.sa"].iter().any(|name| path.ends_with(name)));
    paths
}

pub fn warnings(source: &str) -> Vec<String> {
    let messages = schedule_with(source.as_bytes(), &quick()).1.into_iter();
    messages.filter(|message| message.severity == Severity::Warning).map(|message| message.text).collect()
}

fn refusal(source: impl AsRef<[u8]>) -> Message {
    pipewright_targets::schedule(cores()[1], source.as_ref(), &quick()).unwrap_err().remove(0)
}

/// The cycle of each statement of the straight `code` that holds `text`.
pub fn cycles(code: &[String], text: &str) -> Vec<usize> {
    let (mut next, mut found) = (0, Vec::new());
    for line in code.iter().filter(|line| !line.starts_with('.') && !line.ends_with(':')) {
        if !line.starts_with("||") {
            next += line.strip_prefix("nop ").map_or(1, |count| count.parse().unwrap());
        }
        found.extend(line.contains(text).then_some(next - 1));
    }
    assert!(!found.is_empty(), "`{text}` in {code:#?}");
    found
}

#[test]
fn every_case_passes_the_checker() {
    for path in accepted_cases() {
        schedule_with(&std::fs::read(path).unwrap(), &quick());
    }
}

#[test]
#[ignore = "needs the GNU assembler for the C6X"]
fn the_assembler_takes_every_case() {
    for path in accepted_cases() {
        let (text, _) = schedule_with(&std::fs::read(&path).unwrap(), &quick());
        assert_eq!(judge::assemble_c6x(text.as_bytes(), "c674x"), Ok(()), "{path:?}");
    }
}

#[test]
fn no_product_enters_the_multiplier_while_a_long_one_bars_it() {
    let products = ["mpydp A17:A16, A19:A18,", "mpyi A16, A17,", "mpyspdp A16, A19:A18,", "mpy32 A16, A17,"];
    let written = |product: &str, low: u8| match product.split(' ').next() {
        Some("mpydp" | "mpyspdp") => format!("{product} A{}:A{low}", low + 1),
        _ => format!("{product} A{low}"),
    };
    for (first, barred) in [(0, 1..7), (1, 1..7), (2, 1..4)] {
        for second in (0..products.len()).filter(|&second| second != first) {
            let (one, other) = (written(products[first], 20), written(products[second], 22));
            let body = format!(".reserve A17:A16, A19:A18, A21:A20, A23:A22 / {one} / {other}");
            let code = code(&function(&body));
            let [one, other] = [first, second].map(|at| cycles(&code, &products[at].replacen(' ', " .m1 ", 1))[0]);
            assert!(!barred.contains(&other.wrapping_sub(one)), "{code:#?}");
        }
    }
}

#[test]
fn a_frame_lasts_from_its_first_access_to_its_last() {
    for name in ["own_frame", "frame_region"] {
        let code = code(&source(name));
        let moves: Vec<_> =
            code.iter().filter(|line| line.ends_with(", B15")).map(|line| cycles(&code, line)[0]).collect();
        let [claim, release] = moves[..] else { panic!("{code:#?}") };
        assert!(cycles(&code, "*").iter().all(|access| (claim..=release).contains(access)), "{code:#?}");
    }
}

#[test]
fn reading_the_stack_pointer_gives_its_value_on_entry() {
    let leaf = code(&function("LDW *+B15[1], x / .return x"));
    assert!(find(&leaf, "B15").contains("*+B15[1]"));
    // The frame holds the register that keeps the return address, and takes 16 bytes. The copy starts 8 too high.
    let caller = code(&function("LDW *+B15[1], x / .call x = g(x) / .return x"));
    find(&caller, "B15, 24,");
    assert!(
        refusal(function("SUBAW B15, 2, B15 / .call g() / ADDAW B15, 2, B15")).help.unwrap().contains("writes B15")
    );
}

#[test]
fn expressions_keep_their_meaning_for_the_gnu_assembler() {
    find(&code(&source("precedence")), "mvkl .s1 table + 16,");
    let data = code(" .data\nt: .word t + 1 << 2, $\nsize .set $ - t\n .word size >> 1 + 1");
    assert_eq!(find(&data, "<<"), ".word (t + 1) << 2, .");
    let here = data[position(&data, "<<") + 1].trim_end_matches(':');
    assert_eq!(find(&data, ">>"), format!(".word ({here} - t) >> 2"));
    assert!(refusal(function("MVKL $, x")).text.contains("`$`"));
}

#[test]
fn strings_have_the_bytes_that_c_gives_them() {
    find(&code(&source("cstring")), ".byte 10, 7, 8, 12, 11, 33, 33, 0");
    let escapes = code(r#" .cstring "\x41\1011\";,\\", "b", 10 ; "remark""#);
    assert_eq!(escapes, [".byte 65, 65, 49, 34, 59, 44, 92, 0, 98, 10, 0"]);
    assert_eq!(code(r#" .string "\n\""#), [".byte 92, 110, 92"]);
    assert!(refusal(r#" .cstring "\x100""#).text.contains("no byte"));
}

#[test]
fn the_symbols_of_the_ti_assembler_follow_the_target() {
    find(&code(&source("abi_asked")), "extu");
    assert_eq!(code(" .byte $defined(__TI_EABI__), $defined(other)"), [".byte 1, 0"]);
    assert!(code(&source("abi_name")).contains(&"twice:".to_owned()));
    for (core, product) in cores().into_iter().zip(["mpy32", "mpyi"]) {
        let output = pipewright_targets::schedule(core, source("abi_target").as_bytes(), &quick()).unwrap();
        find(&statements(&String::from_utf8(output.text).unwrap()), product);
    }
    assert_eq!(
        code(" .word $isdefed(\".BIG_ENDIAN\"), .BIG_ENDIAN, $isdefed(\"other\")"),
        [".balign 4", ".word 1, 0, 0"]
    );
}

#[test]
fn a_status_bit_is_moved_only_once_it_is_set() {
    for (body, setter, gap) in [
        ("SADD x, n, x / MVC CSR, n", "sadd", 2),
        ("SMPY x, n, x / MVC SSR, n", "smpy", 3),
        ("SSUB x, n, x / MVC p, CSR", "ssub", 2),
        ("ADDSP x, n, x / MVC FADCR, n", "addsp", 5),
    ] {
        let code = code(&function(&format!("{body} / STW x, *p / .return n")));
        assert!(cycles(&code, "mvc")[0] >= cycles(&code, setter)[0] + gap, "{code:#?}");
    }
    let region = code(" .proc A4, B4\n SADD A4, B4, A4\n .endproc A4\n MVC CSR, B4");
    assert!(cycles(&region, "mvc")[0] >= cycles(&region, "sadd")[0] + 2, "{region:#?}");
}

#[test]
fn what_saturates_runs_only_where_the_source_runs_it() {
    let skipped =
        ".reg v, t / again: LDW *p++, v / [!v] B skip / SADD v, v, t / ADD x, t, x / skip: SUB n, 1, n / [n] B again";
    let unread = ".reg v, t / again: LDW *p++, v / SADD v, v, t / [v] B again";
    for body in [skipped, unread] {
        let (text, _) = schedule_with(function(&format!("{body} / .return x")).as_bytes(), &quick());
        let sums: Vec<_> = statements(&text).into_iter().filter(|line| line.contains("sadd")).collect();
        let is_pipelined = !text.contains("not pipelined");
        assert!(is_pipelined && !sums.is_empty() && sums.iter().all(|sum| sum.contains('[')), "{text}");
    }
}

#[test]
fn the_accesses_of_an_mdep_do_not_share_a_packet() {
    for source in [source("ordered_pair"), source("ordered_pair").replace(".no_mdep", "")] {
        let code = code(&source);
        assert!(cycles(&code, "ldw") < cycles(&code, "stw"), "{code:#?}");
    }
}

#[test]
fn a_name_that_no_access_has_may_be_any() {
    assert!(warnings(&source("stale_mdep"))[0].contains("`fetch`"));
    for promise in [".mdep s, load", ".volatile s, load"] {
        let body =
            format!(".no_mdep / {promise} / .reg t / MPY32 x, x, t / STW t, *p{{s}} / LDW *n{{l}}, t / .return t");
        let code = code(&function(&body));
        assert!(position(&code, "stw") < position(&code, "ldw"), "{code:#?}");
    }
}

#[test]
fn scheduled_code_gets_the_units_that_its_registers_need() {
    for (line, wanted) in [
        ("B IRP", "b .s2 irp"),
        ("RET nrp", "b .s2 nrp"),
        ("B isr", "b .s1 isr"),
        ("B $", "b .s1 ."),
        ("MVC ILC, B4", "mvc .s2 ILC, B4"),
        ("MVC A4, RILC", "mvc .s2x A4, rilc"),
        ("RETP .S1 other, A3", "callp .s1 other, A3"),
        ("LL *B4, B5", "ll .d2t2 *B4, B5"),
        ("CALLP other, A3", "callp .s1 other, A3"),
    ] {
        assert!(code(&format!(" {line}"))[0].eq_ignore_ascii_case(wanted), "{line}: {:?}", code(&format!(" {line}")));
    }
    for line in [" B .S1 IRP", " B .S1 B3", " BNOP IRP, 5"] {
        assert!(refusal(line).help.unwrap().contains("only .S2"), "{line}");
    }
}

#[test]
fn an_instruction_of_the_c66x_is_named_as_one() {
    let message = refusal(source("newer_core"));
    assert!(message.line == Some(7) && format!("{message:?}").contains("C66x"), "{message:?}");
}

#[test]
fn hints_for_the_ti_linker_are_left_out() {
    let source = source("linker_hints").replace(".return", ".retain\n .elfsym bump, SYM_SIZE(8)\n .return");
    let (text, messages) = schedule_with(source.as_bytes(), &quick());
    assert!(["clink", "retain", "elfsym"].iter().all(|hint| !text.contains(hint)), "{text}");
    assert_eq!(Vec::from_iter(messages.iter().map(|message| message.severity)), [Severity::Note]);
}

#[test]
fn a_pointer_that_will_not_wrap_is_named() {
    assert!(warnings(&source("amr_unnamed"))[0].contains("`p` has no circular register"));
    let elsewhere = format!(" MVC B4, AMR\n{}", function("LDW *p++, x / .return x"));
    let forgotten = function(".circ r/A5 / MV 50005h, x / MVC x, AMR / MV n, r / LDW *p++, x / STW x, *r++");
    for source in [elsewhere, forgotten] {
        assert!(warnings(&source)[0].contains("`p` has no circular register"), "{source}");
    }
    for source in [source("ring_alias"), function("ZERO x / MVC x, AMR / STW x, *p")] {
        assert_eq!(warnings(&source), [""; 0]);
    }
    assert!(refusal(source("ring_offset")).text.contains("would not wrap"));
}

#[test]
fn accesses_stay_where_a_ring_or_a_mode_needs_them() {
    let ring = code(&source("ring_alias"));
    assert!(cycles(&ring, ", *A5") < cycles(&ring, "*+A5[4]"), "{ring:#?}");
    let section = code(&source("mode_change"));
    let [enter, leave] = cycles(&section, ", csr")[..] else { panic!("{section:#?}") };
    assert!(cycles(&section, "*").iter().all(|access| (enter + 1..leave).contains(access)), "{section:#?}");
}

#[test]
fn a_large_constant_count_is_checked_like_any_other() {
    let large = source("count_2p20");
    let shifted = large.replace("MVKL 0x100000, n", "MVK 1, n").replace("MVKH 0x100000, n", "SHL n, 30, n");
    for source in [large, shifted] {
        find(&code(&source), "sploop");
    }
    // This counter has to wrap round first.
    assert!(!code(&source("count_zero")).concat().contains("sploop"));
}

#[test]
fn a_loop_that_stays_plain_says_why() {
    for (name, line, cause) in [("why_call", Some(6), "a call"), ("why_registers", None, "registers")] {
        let (_, messages) = schedule_with(source(name).as_bytes(), &quick());
        let says_why = |message: &Message| message.text.contains(cause) && (line.is_none() || message.line == line);
        assert!(messages.iter().any(says_why), "{messages:?}");
    }
}

#[test]
fn pasted_spaces_are_spaces_and_other_characters_are_named() {
    let plain = source("odd_space").replace('\u{a0}', " ");
    let spaces: [&[u8]; 5] = ["\u{a0}".as_bytes(), "\u{3000}".as_bytes(), " \u{200b}".as_bytes(), b"\xa0", b"\xa1\xa1"];
    for space in spaces {
        let pasted = plain.as_bytes().split(|&byte| byte == b' ').collect::<Vec<_>>().join(space);
        assert_eq!(statements(&schedule_with(&pasted, &quick()).0), code(&plain), "{space:?}");
    }
    assert_eq!(code(" .string \"\u{a0}\" ; \u{2013}"), [".byte 194, 160"]);
    for (body, number) in
        [("ADD x, \u{2013}1, x", "U+2013"), ("ADD x\u{ff0c} 1, x", "U+FF0C"), ("\u{410}DD x, 1, x", "U+0410")]
    {
        let message = refusal(function(body));
        assert!(message.text.contains(number) && message.line == Some(2), "{message:?}");
    }
}
