//! The generic dialect on an interlocked core: what moves, what stays, and what it says.

use std::fs;

use pipewright::{Machine, Pressure, Target};
use pipewright_mdl::compile;
use pipewright_targets::{Message, Output, Settings, Severity};
use pipewright_tests::corpus;

pipewright::machine!("../corpus/machines/rv32im-plain.mdl");

/// The product waits for the load, so the sum, which needs neither, goes between them.
const STALLS: &str = "\tlw a0,0(a1)\n\tmul a2,a0,a0\n\tadd a3,a4,a5\n";
const FILLED: &str = "\tlw a0,0(a1)\n\tadd a3,a4,a5\n\tmul a2,a0,a0\n";

fn attempt(machine: &Machine, source: impl AsRef<[u8]>) -> Result<Output, Vec<Message>> {
    let mut settings = Settings::default();
    // The default would keep the source's order wherever that is no slower.
    (settings.options.pressure, settings.explain) = (Pressure::Model, true);
    pipewright_targets::schedule(machine, source.as_ref(), &settings)
}

fn schedule(source: &str) -> (String, Vec<Message>) {
    let output = attempt(Dual::machine(), source).unwrap();
    assert!(output.messages.iter().all(|message| message.severity <= Severity::Warning), "{:?}", output.messages);
    (String::from_utf8(output.text).unwrap(), output.messages)
}

fn quietly(source: &str) -> String {
    let (text, messages) = schedule(source);
    assert_eq!(messages, []);
    text
}

fn machine(description: &str) -> Machine {
    compile::text("core.mdl", description).into_machine().unwrap()
}

/// The finished example, with `old` replaced by `new`.
fn variant(old: &str, new: &str) -> Machine {
    let example = include_str!("../corpus/machines/rv32im-plain.mdl");
    assert!(example.contains(old));
    machine(&example.replace(old, new))
}

/// Whether `access`, which starts a long chain, ends up before `other`.
fn overtakes(machine: &Machine, other: &str, access: &str) -> bool {
    let source = format!("\t{other}\n\t{access}\n\tmul t0,a0,a0\n\tmul t0,t0,t0\n");
    let text = String::from_utf8(attempt(machine, source).unwrap().text).unwrap();
    text.find(access).unwrap() < text.find(other).unwrap()
}

#[test]
fn a_block_is_reordered_and_reported() {
    let output =
        attempt(Dual::machine(), format!("\t.globl f\nf:\n{STALLS}\tadd a6,a3,a3\n\tadd a7,a6,a6\n\tret\n")).unwrap();
    assert!(output.text.starts_with(b"\t.globl f\nf:\n\tlw a0,0(a1)\n\tadd a3,a4,a5\n\tadd a6,a3,a3\n"));
    let (function, region) = (&output.functions[0], &output.functions[0].regions[0]);
    assert_eq!((&*function.name, function.line, region.cycles_before, region.cycles), ("f", 2, 7, 5.0));
    assert_eq!((&*region.instructions[0].text, region.instructions[0].line), ("lw a0,0(a1)", Some(3)));
}

#[test]
fn all_else_survives_byte_for_byte() {
    let head = &b"# caf\xe9\n\t.section .rodata\ns:\t.string \"a;b # c\" ; .byte '#\n\n\t.text\n/* a\n b */\nf: "[..];
    let file = |code: &str| [head, code.as_bytes(), b"\t.size   f, .-f  # end\n"].concat();
    assert_eq!(attempt(Dual::machine(), file(FILLED)).unwrap().text, file(FILLED));
    let text = attempt(Dual::machine(), file(STALLS)).unwrap().text;
    assert!(text.starts_with(head.trim_ascii_end()) && text.ends_with(b"\tmul a2,a0,a0\n\t.size   f, .-f  # end\n"));
}

#[test]
fn files_as_people_save_them_give_the_same() {
    assert_eq!(quietly(&format!("\u{feff}{}", STALLS.replace('\n', "\r\n").trim_end())), FILLED);
    assert_eq!(quietly(&STALLS.to_uppercase()), FILLED.to_uppercase());
}

#[test]
fn comments_and_locations_travel() {
    let source = "\t.loc 1 5 2\n\tlw a0,0(a1)\n\tmul a2,a0,a0 # square\n.LVL1:\n\t# why\n\t.loc 1 6 2 is_stmt 0\n\tadd a3,a4,a5\n";
    let expected = "\t.loc 1 5 2\n\tlw a0,0(a1)\n\t# why\n\t.loc 1 6 2 is_stmt 0\n\tadd a3,a4,a5\n.LVL1:\n\t.loc 1 5 2\n\tmul a2,a0,a0 # square\n";
    assert_eq!(quietly(source), expected);
}

#[test]
fn a_semicolon_means_what_the_description_says() {
    let line = "\tlw a0,0(a1); mul a2,a0,a0; add a3,a4,a5\n";
    assert_eq!(quietly(line), FILLED);
    let marks = r##"assembly comment "#", separator ";";"##;
    assert_eq!(attempt(&variant(marks, r#"assembly comment ";";"#), line).unwrap().text, line.as_bytes());
    let unsure = attempt(&variant(marks, ""), line).unwrap();
    assert_eq!(unsure.text, line.as_bytes());
    assert!(unsure.messages[0].help.as_ref().unwrap().contains("assembly separator"));
}

#[test]
fn nothing_crosses_a_label_a_directive_or_a_barrier() {
    let fences = ["next:", "1:", ".p2align 2", ".cfi_restore 8", "#APP", ".word 0x73", "call g", "ecall", "auipc t1,0"];
    for fence in fences.into_iter().chain([
        "addi sp,sp,16",
        "beq t1,t2,out",
        "n = 4",
        ".L1: .pushsection t; .word .L1; .popsection",
    ]) {
        let source = STALLS.replace("\tadd", &format!("{fence}\n\tadd"));
        assert_eq!(quietly(&source), source);
    }
}

#[test]
fn an_instruction_stays_with_what_is_said_about_it() {
    let chain = "\tlw a0,0(a1)\n\tmul a2,a0,a0\n\tmul a2,a2,a2\n";
    let stays = |first: &str, last: &str| {
        let source = format!("{first}\n{chain}{last}\n");
        quietly(&source) == source
    };
    assert!(!stays(".L1:\n\tlui t0,%hi(x)", "\tj .L1"));
    assert!(stays(".L1:\n\tlui t0,%hi(x)", "\taddi a2,a2,%pcrel_lo(.L1)"));
    assert!(stays("1:\n\tsw t0,4(a1)", "\t.section table\n\t.word 1b"));
    assert!(stays("\t.reloc ., R_RISCV_NONE, x\n\tlui t0,1", ""));
    assert!(!stays("", "\tmv s0,a5"));
    assert!(stays("", "\tmv s0,a5\n\t.cfi_def_cfa 8, 0"));
}

#[test]
fn code_whose_addresses_are_counted_is_left_alone() {
    for line in [
        "beqz t0,.+12",
        "j top+8",
        "beqz t0,12",
        "la t0,top",
        ".set middle, . + 8",
        ".include \"x.s\"",
        "#define a3 a2",
    ] {
        let source = format!("\t{line}\ntop:\n{STALLS}");
        let (text, messages) = schedule(&source);
        assert_eq!((text, messages.len(), messages[0].line), (source, 1, Some(1)), "{line}");
        assert!(messages[0].text.contains("is left as it is"));
    }
}

#[test]
fn an_unknown_instruction_is_a_barrier_with_a_warning() {
    for (head, line, cause) in [
        ("", "amoadd.w t0,t1,(t2)", "has no instruction `amoadd.w`"),
        ("", "addi t0,t1,5000", "no form of `addi` takes the operands `t0,t1,5000`"),
        ("", ".insn r 0x33,0,0,t0,t1,t2", "hides an instruction"),
        (".macro neg a, b; mv a4,\\b; .endm", "neg t0,t1", "`neg` is a macro"),
        (".set spare, a2", "li t0,spare", "no form of `li`"),
        (".set n, 4; .set n, 8", "lw t0,n(a1)", "no form of `lw`"),
    ] {
        let source = format!("{head}\n{}", STALLS.replace("\tadd", &format!("\t{line}\n\tadd")));
        let (text, messages) = schedule(&source);
        assert_eq!((text, messages.len(), messages[0].line), (source, 1, Some(4)), "{line}");
        assert!(messages[0].text.contains(cause), "{messages:?}");
    }
}

#[test]
fn a_label_that_an_unknown_instruction_names_stays() {
    let source = format!("\t[t0] j .L1\n\tnop\n{}", STALLS.replace("\tadd", ".L1:\n\tadd"));
    assert_eq!(schedule(&source).0, source);
}

#[test]
fn accesses_pass_only_where_their_addresses_differ() {
    let core = Dual::machine();
    assert!(overtakes(core, "sw a2,4(a1)", "lw a0,0(a1)"));
    assert!(overtakes(core, "lw a2,0(a3)", "lw a0,0(a1)"));
    for store in ["sb a2,3(a1)", "sw a2,4(a3)", "sw a2,%lo(x)(a1)", "sw a2,x,t1"] {
        assert!(!overtakes(core, store, "lw a0,0(a1)"), "{store}");
    }
    assert!(!overtakes(
        &variant("loads size at at;", "loads size at at;  tag volatile;"),
        "lw a2,0(a3)",
        "lw a0,0(a1)"
    ));
}

#[test]
fn only_the_last_write_to_the_flags_keeps_its_place() {
    let core = machine(
        r#"cpu flags {
            bank R: 8 = r0..r7;
            bank F: 1 = Z;
            unit pipe;
            insn alu = add, mul(slow) "{inout d: R}, {a: R}" { writes Z; }
            insn test = bz "{to: expr}" { reads Z;  branch to; }
            time * { use pipe;  latency 3 if slow; }
        }"#,
    );
    let output = attempt(&core, "\tmul r0,r1\n\tadd r0,r0\n\tmul r2,r3\n\tadd r2,r2\n\tadd r4,r5\n\tbz out\n").unwrap();
    assert_eq!(output.messages, []);
    assert_eq!(output.text, b"\tmul r0,r1\n\tmul r2,r3\n\tadd r0,r0\n\tadd r2,r2\n\tadd r4,r5\n\tbz out\n");
}

#[test]
fn no_instruction_is_dropped() {
    let source = "\tmv a0,a0\n\tli a1,1\n\tli a1,2\n\tret\n\tnop\n\tmv a2,a3\n";
    let output = quietly(source);
    assert!(output.len() == source.len() && source.lines().all(|line| output.contains(line)), "{output}");
}

#[test]
fn many_blocks_out_of_line_are_checked() {
    let tests = (0..16).map(|n| format!("\tli a{0},0\n\tbeq t0,t1,.L{n}\n.LB{n}:\n\tadd t0,t0,a{0}\n", n % 8));
    let cases = (0..16).rev().map(|n| format!(".L{n}:\n\tli a{},1\n\tj .LB{n}\n", n % 8));
    let source: String = tests.chain(["\tret\n".to_owned()]).chain(cases).collect();
    assert_eq!(quietly(&source).len(), source.len());
}

#[test]
fn the_wrong_file_or_description_is_named() {
    let error = attempt(Dual::machine(), corpus::read("arm/kernels/chacha.s")).unwrap_err();
    assert!(error[0].text.starts_with("this is not assembly for `dual`"), "{error:?}");
    let error = attempt(&machine("cpu bare { unit u; class add { use u; } }"), STALLS).unwrap_err();
    assert!(error[0].text.starts_with("`bare` has no instructions"), "{error:?}");
}

#[test]
fn a_core_of_a_shipped_family_gets_its_dialect() {
    let arm = machine("import cortex-a8; cpu mine extends cortex-a8 { time mul { write *@E4; } }");
    let output =
        attempt(&arm, "\t.syntax unified; .global f\nf:\tcmp r0, #0\n\tmuleq r0, r1, r2 @ guarded\n\tbx lr\n").unwrap();
    assert_eq!((output.messages, output.functions.len()), (vec![], 1));
    let c6x = machine(r#"import c64x+; cpu mine extends c64x+ { read_limit 3; }"#);
    let output = attempt(&c6x, corpus::read("c6x/kernels/dotp16.sa")).unwrap();
    assert!(output.functions[0].regions[0].pipelined.is_some());
}

#[test]
fn the_tutorial_builds_the_example() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/tutorial.md")).unwrap();
    let blocks = |language: &str| -> Vec<_> {
        page.split(&format!("```{language}\n")).skip(1).filter_map(|rest| rest.split("```").next()).collect()
    };
    let (parts, whole): (Vec<_>, Vec<_>) = blocks("mdl").into_iter().partition(|block| block.starts_with(' '));
    assert!(!parts.is_empty() && !whole.is_empty());
    let example = include_str!("../../targets/examples/rv32im.mdl");
    parts.iter().for_each(|part| assert!(example.contains(part), "the example lacks:\n{part}"));
    for description in &whole {
        assert!(compile::text("tutorial.md", description).diagnostics.is_empty(), "{description}");
    }
    let [source, result] = blocks("asm")[..] else { panic!("the tutorial shows one input and its result") };
    let output =
        pipewright_targets::schedule(&machine(whole[whole.len() - 1]), source.as_bytes(), &Settings::default());
    assert_eq!(String::from_utf8(output.unwrap().text).unwrap(), result);
}
