//! What ARM code relies on beyond its results: the stack, conventions, hardening, devices, and reserved registers.
//!
//! Each test goes from text to text, with a source that tempts the scheduler to break the rule.

use pipewright::{Machine, Pressure};
use pipewright_targets::{Memory, Message, Settings};
use pipewright_tests::corpus;

use crate::arm::{code, function, has, lines, position, schedule, schedule_for, settings};

/// A load and two multiplications that wait for it, which leave stalls for later instructions to fill.
const SLOW: &str = "ldr r1, [r0] / mul r1, r1, r1 / mul r1, r1, r1";

/// Loads each of `registers` and then stores each, so that all are live at once.
fn crowded(registers: &str) -> String {
    let names: Vec<&str> = registers.split(' ').collect();
    let loads = names.iter().zip((0..).step_by(4)).map(|(name, at)| format!("ldr {name}, [r0, #{at}] / "));
    let stores = names.iter().zip((0..).step_by(4)).map(|(name, at)| format!("str {name}, [r1, #{at}] / "));
    loads.chain(stores).collect()
}

fn with(body: &str, change: impl FnOnce(&mut Settings)) -> (Vec<String>, Vec<Message>) {
    let mut settings = settings(Pressure::Model, false);
    change(&mut settings);
    let (text, messages) = schedule_for("cortex-a8", function(body).as_bytes(), &settings);
    (lines(&text).split_off(2), messages)
}

fn on(machine: &Machine, body: &str) -> Vec<String> {
    let output = pipewright_targets::schedule(machine, function(body).as_bytes(), &settings(Pressure::Model, false));
    let output = output.unwrap();
    assert_eq!(output.messages, []);
    lines(&String::from_utf8_lossy(&output.text)).split_off(2)
}

fn describe(text: &str) -> Machine {
    pipewright_mdl::compile::text("mine.mdl", text).into_machine().unwrap()
}

fn is_sorted(code: &[String], texts: &[&str]) -> bool {
    texts.iter().map(|text| position(code, text)).is_sorted()
}

#[test]
fn the_frame_is_there_for_each_access_through_another_register() {
    let late = code(&format!("sub sp, #16 / {SLOW} / mov ip, sp / ldrb r0, [ip, r1] / add sp, #16 / bx lr"));
    assert!(is_sorted(&late, &["ldrb", "add sp"]), "{late:#?}");
    let early = code("sub ip, sp, #8 / mul r1, r1, r1 / sub sp, sp, r1 / strb r0, [ip] / add sp, sp, r1 / bx lr");
    assert!(is_sorted(&early, &["sub sp", "strb", "add sp"]), "{early:#?}");
}

#[test]
fn the_caller_of_a_fragment_that_changes_preserved_registers_keeps_its_own() {
    let caller = "push {r4, r5, r6, lr} / bl name / str r5, [r4] / pop {r4, r5, r6, pc} / .size f, .-f";
    for (alias, exit) in
        [("", "b g"), ("", "bx r3"), (".set name, part / ", "b g"), (".thumb_set name, part / ", "bx lr")]
    {
        let name = if alias.is_empty() { "name" } else { "part" };
        let fragment = format!("{alias}.type {name}, %function / {name}: mov r4, r0 / mov r5, r2 / {exit}");
        let (text, messages) = schedule(&function(&format!("{caller} / {fragment}")));
        assert!(has(&lines(&text), "push {r4, r5, r6, lr}"), "{text}");
        assert!(has(&lines(&text), "str r5, [r4]") && messages.is_empty(), "{text}{messages:#?}");
    }
}

#[test]
fn a_slot_that_only_a_callee_writes_stays() {
    let fragment = ".size f, .-f / .type part, %function / part: str r1, [sp, #4] / bx lr";
    let code = code(&format!(
        "push {{r4, lr}} / sub sp, #8 / bl part / ldr r0, [sp, #4] / add sp, #8 / pop {{r4, pc}} / {fragment}"
    ));
    assert!(has(&code, "ldr r0, [sp, #4]") && has(&code, "sub sp"), "{code:#?}");
}

#[test]
fn a_stack_argument_may_be_the_entry_value_of_any_register() {
    for (body, argument) in [
        ("push {lr} / sub sp, #12 / str lr, [sp] / bl g / add sp, #12 / pop {pc}", "[sp]"),
        ("push {r4, lr} / sub sp, #8 / str lr, [sp] / str r9, [sp, #4] / bl g / add sp, #8 / pop {r4, pc}", "[sp, #4]"),
        ("push {r4, lr} / push {r8, r9} / bl g / add sp, #8 / pop {r4, pc}", "push {r8, r9}"),
        ("push {r9, lr} / bl g / pop {r9, pc}", "push {r9, lr}"),
        ("push {r4, lr} / strd r8, r9, [sp, #-8]! / bl abort", "strd r8, r9"),
    ] {
        assert!(has(&code(body), argument), "{body}");
    }
}

#[test]
fn a_conditional_epilogue_is_followed_both_ways() {
    let code = code(
        "push {r4, lr} / sub sp, #8 / str r1, [sp] / cmp r0, #0 / addeq sp, #8 / popeq {r4, pc} / ldr r0, [sp] / add sp, #8 / pop {r4, pc}",
    );
    assert!(!has(&code, "sp"), "{code:#?}");
}

#[test]
fn r2_and_r3_may_be_results_in_a_hard_float_file() {
    let code =
        code(".eabi_attribute 28, 1 / ldr r2, [r0] / ldr r3, [r0, #4] / mul r1, r2, r3 / add r0, r1, r2 / bx lr");
    assert!(has(&code, "ldr r2, [r0]") && has(&code, "ldr r3, [r0, #4]"), "{code:#?}");
}

#[test]
fn a_label_that_a_table_names_stays_on_its_instruction() {
    for (lead, entry) in [("mov r2, #0 / 1:", "1b"), ("1:", "1b"), ("1:", "1b-."), ("1:", "f, 2b")] {
        let body = format!(
            "{lead} ldrb r3, [r0] / {SLOW} / 2: add r0, r3, r1 / bx lr / .size f, .-f / .section fixups, \"a\" / .word {entry}"
        );
        let code = lines(&schedule(&function(&body)).0);
        assert_eq!(code[position(&code, "1:") + 1], "ldrb r3, [r0]", "{code:#?}");
    }
}

#[test]
fn an_access_that_may_throw_finds_the_registers_as_in_the_source() {
    let table = ".section .ARM.extab / .uleb128 .Lb-.Lf / .uleb128 .Le-.Lb / .uleb128 .Lpad-.Lf";
    let body = format!(
        ".Lf: mov r2, #1 / .Lb: {SLOW} / mov r3, r1 / ldrb ip, [r0] / mov r2, #2 / mov r0, ip / .Le: bx lr / .Lpad: b g / {table}"
    );
    let code = lines(&schedule(&function(&body)).0);
    assert!(is_sorted(&code, &["mov r3", "ldrb", "mov r2, #2"]), "{code:#?}");
}

#[test]
fn stack_probes_go_from_the_top_down() {
    for pointer in ["sub ip, sp, #4096", "mov ip, #4096 / sub ip, sp, ip"] {
        let code = code(&format!(
            "{pointer} / {SLOW} / strb r1, [ip] / strh r0, [ip, #-200] / sub sp, #8192 / add sp, #8192 / mov r0, #0 / bx lr"
        ));
        assert!(is_sorted(&code, &["strb", "strh", "sub sp"]), "{code:#?}");
    }
}

#[test]
fn the_stack_protectors_guard_stays_in_the_register_that_is_cleared() {
    let code = code(
        "push {r4, lr} / sub sp, #8 / ldr r3, =__stack_chk_guard / ldr r3, [r3] / str r3, [sp, #4] / mov r3, #0 / mul r0, r0, r0 / \
         ldr r2, =__stack_chk_guard / ldr r2, [r2, #0] / ldr r3, [sp, #4] / eors r2, r3, r2 / mov r3, #0 / bne 1f / \
         add sp, #8 / pop {r4, pc} / 1: bl __stack_chk_fail",
    );
    for text in ["ldr r3, [r3]", "str r3, [sp, #4]", "ldr r2, [r2, #0]", "ldr r3, [sp, #4]", "eors r2, r3, r2"] {
        assert!(has(&code, text), "{text} in {code:#?}");
    }
}

#[test]
fn two_loads_of_one_word_keep_their_order() {
    let body = |offset| {
        format!("mov ip, r0 / ldrb r2, [r0] / ldrh r1, [ip, #{offset}] / mul r1, r1, r1 / mla r0, r1, r1, r2 / bx lr")
    };
    assert!(is_sorted(&code(&body(0)), &["ldrb", "ldrh"]));
    assert!(is_sorted(&code(&body(4)), &["ldrh", "ldrb"]));
}

#[test]
fn a_pair_stays_whole_where_it_may_be_atomic() {
    let is_whole = |head: &str| {
        let code = code(&format!("{head} / ldrd r2, r3, [r0] / mul r2, r3, r2 / strd r2, r3, [r1] / bx lr"));
        [has(&code, "ldrd"), has(&code, "strd")]
    };
    for head in [".arch armv7ve", ".arch armv8-a", ".cpu cortex-a15", ".arch_extension virt", ".eabi_attribute 68, 3"] {
        assert_eq!(is_whole(head), [true; 2], "{head}");
    }
    assert_eq!(is_whole(".arch armv7-a"), [false; 2]);
}

#[test]
fn a_reserved_register_is_not_even_saved() {
    let saved = "{r4-r8, r10, r11, lr}";
    let body = format!("push {saved} / {}pop {saved} / bx lr", crowded("r2 r3 r4 r5 r6 r7 r8 r10 r11 ip lr"));
    let body = body.replace("[r0, #0]", "[r0] / mul r2, r2, r2");
    let platform = describe("import cortex-a8; cpu platform extends cortex-a8 { reserved r9; }");
    let by_option = with(&body, |settings| settings.reserve = vec!["SB".into()]).0;
    for code in [by_option, on(&platform, &body), code(&format!(".eabi_attribute 14, 1 / {body}"))] {
        assert!(!has(&code, "r9"), "{code:#?}");
    }
    let vectors = "vld1.8 {d0}, [r0]! / vmul.i8 d0, d0, d0 / vst1.8 {d0}, [r1]! / ".repeat(6);
    let (code, _) = with(&format!("{vectors}bx lr"), |settings| settings.reserve = vec!["q8".into(), "d1".into()]);
    assert!(["d1,", "d1}", "d16", "d17"].iter().all(|name| !has(&code, name)), "{code:#?}");
}

#[test]
fn a_source_that_writes_a_reserved_register_gets_a_warning() {
    let (code, messages) = with("push {r9} / mov r9, r0 / str r9, [r1] / pop {r9} / bx lr", |settings| {
        settings.reserve = vec!["r9".into()]
    });
    assert!(has(&code, "mov r9, r0") && has(&code, "pop {r9}"), "{code:#?}");
    assert!(matches!(&messages[..], [only] if only.line == Some(4) && only.text.contains("r9, which is reserved")));
}

#[test]
fn an_unknown_register_cannot_be_reserved() {
    let mut settings = Settings::default();
    settings.reserve = vec!["x18".into()];
    let errors = pipewright_targets::schedule(pipewright_targets::named("cortex-a8").unwrap(), b"bx lr\n", &settings);
    assert!(errors.unwrap_err()[0].text.contains("`x18` cannot be reserved"));
}

#[test]
fn a_frame_pointer_goes_on_pointing_at_its_record() {
    for (prologue, epilogue, expected) in [
        ("push {fp} / add fp, sp, #0", "pop {fp} / bx lr", ["push {r11}", "add r11, sp, #0"]),
        ("push {r4, fp, lr} / add fp, sp, #8", "pop {r4, fp, pc}", ["push {r11, lr}", "add r11, sp, #4"]),
        (".thumb / push {r4, r7, lr} / add r7, sp, #4", "pop {r4, r7, pc}", ["push {r7, lr}", "add r7, sp, #0"]),
    ] {
        let code = code(&format!("{prologue} / {}{epilogue}", crowded("r2 r3 ip").repeat(3)));
        assert_eq!(code[position(&code, "push")..][..2], expected);
        let pointer = expected[1].split([' ', ',']).nth(1).unwrap();
        assert_eq!(code.iter().filter(|line| line.contains(pointer)).count(), 3, "{code:#?}");
    }
}

#[test]
fn a_leaf_without_a_record_leaves_its_callers_frame_pointer_alone() {
    let saved = "{r4-r10, lr}";
    let leaf = format!("push {saved} / {}pop {saved} / bx lr", crowded("r2 r3 r4 r5 r6 r7 r8 r9 r10 ip lr"));
    let code = code(&format!("{leaf} / .global g / g: push {{fp, lr}} / mov fp, sp / bl f / pop {{fp, pc}}"));
    assert!(!has(&code[..position(&code, "g:")], "r11"), "{code:#?}");
}

#[test]
fn ordered_accesses_keep_their_order_and_their_width() {
    let body = format!(
        "{SLOW} / strb r1, [r0, #8] / strh r2, [r0, #12] / ldm r0, {{r2, r3}} / ldrsb r1, [r0, #16] / mul r0, r2, r3 / bx lr"
    );
    assert!(is_sorted(&code(&body), &["strh", "strb"]) && !has(&code(&body), "ldm"));
    let (code, _) = with(&body, |settings| settings.memory = Memory::Ordered);
    assert!(is_sorted(&code, &["strb", "strh", "ldm", "ldrsb"]), "{code:#?}");
}

#[test]
fn secrets_are_wiped_as_in_the_source() {
    let body = "sub sp, #8 / ldr r2, [r0] / str r2, [sp] / ldr r2, [r0, #4] / ldr r1, [sp] / mul r0, r1, r2 / \
                mov r2, #0 / str r2, [sp] / mov r1, #0 / add sp, #8 / bx lr";
    assert!(!has(&code(body), "[sp"));
    let (code, messages) = with(body, |settings| settings.secrets = true);
    assert_eq!((code.iter().filter(|line| line.starts_with("str")).count(), messages), (2, vec![]));
    assert!(["r3", "r12", "lr,"].iter().all(|untouched| !has(&code, untouched)), "{code:#?}");
}

#[test]
fn a_declared_call_and_a_declared_branch_are_what_they_say() {
    let machine = describe(
        r#"import cortex-a9;
        isa mine extends armv7 {
            insn gate = blxns "{to: R}" { call to; }
            insn back = bxns "{to: R}" { branch to; }
            insn again = le "{inout count: lr}, {to: expr}" { branch to; }
        }
        cpu core: mine extends cortex-a9 { time gate, back, again { use nothing; } }"#,
    );
    let call = on(
        &machine,
        "push {r4, lr} / mov r4, r0 / ldr r2, [r4] / ldr r0, [r4, #4] / blxns r2 / add r0, r0, r4 / pop {r4, pc}",
    );
    assert!(is_sorted(&call, &["lr}", "ldr r0", "blxns", "add r0, r0, r4"]), "{call:#?}");
    assert_eq!(on(&machine, "mov r0, #1 / bxns lr").last().unwrap(), "bxns lr");
    let counted = on(&machine, "push {lr} / mov lr, r1 / 91: add r0, r0, r0 / le lr, 91b / add r0, r0, #1 / pop {pc}");
    assert!(is_sorted(&counted, &["91:", "le lr, 91b", "#1"]), "{counted:#?}");
}

#[test]
fn the_names_of_insns_mean_nothing() {
    let shipped = pipewright_targets::named("cortex-a8").unwrap();
    let mut renamed = shipped.clone();
    let anonymous = |form: &pipewright_mdl::Form| pipewright_mdl::Form { name: "anonymous".into(), ..form.clone() };
    renamed.isa.forms = shipped.isa.forms.iter().map(anonymous).collect();
    for path in ["arm/habits", "arm/traps"].into_iter().flat_map(|folder| corpus::files(folder, "s")) {
        let source = std::fs::read(&path).unwrap();
        let [expected, found] = [shipped, &renamed].map(|machine| {
            pipewright_targets::schedule(machine, &source, &settings(Pressure::Model, false)).unwrap().text
        });
        assert!(expected == found, "{}", path.display());
    }
}

#[test]
fn every_directive_that_defines_a_symbol_counts() {
    for definition in [".thumb_set .Lx, g", ".weakref .Lx, g", ".comm .Lx, 8, 4", ".lcomm .Lx, 8"] {
        assert!(has(&code(&format!("movw r0, #:lower16:.Lx / bx lr / {definition}")), ".Lx"));
    }
}

#[test]
fn the_profilers_hook_pops_its_word() {
    let code = code("push {lr} / bl __gnu_mcount_nc / mul r0, r0, r0 / bx lr");
    assert_eq!(code, ["push {lr}", "bl __gnu_mcount_nc", "mul r0, r0, r0", "bx lr"]);
}
