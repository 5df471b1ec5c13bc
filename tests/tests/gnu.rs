//! What every core with a convention gets: registers, frames, stages, and the options that go with them.

use pipewright::{Machine, Pipeline, Pressure};
use pipewright_mdl::compile;
use pipewright_targets::{Message, Output, Settings, Severity, named};

/// `out[i] = a[i] * a[i] + k`, with nothing to do while the load and the product are on their way.
const SQUARES: &str =
    "1:\tldr w4, [x1], #4\n\tmadd w4, w4, w4, w3\n\tstr w4, [x0], #4\n\tsubs x2, x2, #1\n\tb.ne 1b\n\tret\n";

pub fn function(body: &str) -> String {
    format!("\t.global f\n\t.type f, %function\nf:\n{body}\t.size f, .-f\n")
}

pub fn attempt(machine: &Machine, source: &str, set: impl Fn(&mut Settings)) -> Result<Output, Vec<Message>> {
    let mut settings = Settings::default();
    settings.options.effort = 10;
    set(&mut settings);
    pipewright_targets::schedule(machine, source.as_bytes(), &settings)
}

pub fn quietly(core: &str, source: &str, set: impl Fn(&mut Settings)) -> (String, Output) {
    let output = attempt(named(core).unwrap(), source, set).unwrap();
    assert_eq!(output.messages, []);
    (String::from_utf8(output.text.clone()).unwrap(), output)
}

fn is_pipelined(output: &Output) -> bool {
    output.functions[0].regions.iter().any(|region| region.pipelined.is_some())
}

#[test]
fn a_loop_is_cut_into_stages_where_its_accesses_allow() {
    let (text, output) = quietly("cortex-a55", &function(SQUARES), |settings| settings.no_alias = true);
    let region = &output.functions[0].regions[0];
    assert!(is_pipelined(&output) && region.cycles < 0.7 * f64::from(region.cycles_before), "{text}");
    let off = quietly("cortex-a55", &function(SQUARES), |settings| {
        (settings.no_alias, settings.options.pipeline) = (true, Pipeline::Off)
    });
    assert!(!is_pipelined(&off.1));
    assert!(!is_pipelined(
        &quietly("cortex-a55", &function(SQUARES), |settings| (settings.no_alias, settings.secrets) = (true, true)).1
    ));
}

#[test]
fn comments_give_a_loop_a_promise_and_a_trip_count() {
    let hinted =
        |hints: &str| quietly("cortex-a55", &function(&SQUARES.replace("1:", &format!("1:{hints}\n"))), |_| {}).1;
    let cycles = |output: Output| output.functions[0].regions[0].cycles;
    assert!(cycles(hinted("\t// .no_mdep")) < cycles(hinted("\t// no hint about .no_mdep")));
    assert!(!is_pipelined(&hinted("\t// .no_mdep\n\t// .trip 1")));
}

#[test]
fn the_tutorials_core_gets_registers_and_stages_with_no_rust() {
    let machine = compile::text("core.mdl", include_str!("../../targets/examples/rv32im.mdl")).into_machine().unwrap();
    let body = ".L1:\tlw a4,0(a1)\n\tmul a4,a4,a4\n\tmul a4,a4,a3\n\tsw a4,0(a0)\n\taddi a0,a0,4\n\taddi a1,a1,4\n\tbne a1,a2,.L1\n\tret\n";
    let output = attempt(&machine, &function(body), |settings| settings.no_alias = true).unwrap();
    assert!(output.messages.is_empty() && is_pipelined(&output), "{output:?}");
}

#[test]
fn symbolic_registers_get_real_ones() {
    let body = "\tld1 {v<a>.4s, v<b>.4s}, [x1]\n\tldr w<k>, [x2]\n\tadd x<k>, x<k>, #1\n\tmul v<a>.4s, v<a>.4s, v<b>.4s\n\tstr q<a>, [x0, x<k>]\n\tret\n";
    let (text, _) = quietly("cortex-a55", &function(body), |_| {});
    assert!(!text.contains('<') && text.contains("ld1\t{v"), "{text}");

    let refusal = |body: &str| {
        attempt(named("cortex-a55").unwrap(), &function(body), |_| {})
            .unwrap_err()
            .into_iter()
            .find(|own| own.severity == Severity::Error)
            .unwrap()
    };
    let unset = refusal("\tadd x0, x0, x<sum>\n\tret\n");
    assert!(unset.line == Some(4) && unset.text.contains("before it is written"), "{unset:?}");
    assert!(refusal("\tmov x<a>, #1\n\tfrobnicate x<a>\n\tret\n").text.contains("gets no register"));
    assert!(refusal("\tmov y<a>, #1\n\tret\n").text.contains("`y1` is no register"));
}

#[test]
fn only_picks_functions_and_refuses_a_name_that_is_none() {
    let source = function(SQUARES)
        + &function(SQUARES)
            .replace(" f", " g")
            .replace("f:", "g:")
            .replace("-f", "-g")
            .replace("%gunction", "%function");
    let (text, output) =
        quietly("cortex-a55", &source, |settings| (settings.no_alias, settings.only) = (true, vec!["g".into()]));
    assert!(text.starts_with(&function(SQUARES)) && text != source && output.functions.len() == 1);
    let messages =
        attempt(named("cortex-a55").unwrap(), &source, |settings| settings.only = vec!["h".into()]).unwrap_err();
    assert!(messages[0].text.contains("`h`"));
}

#[test]
fn a_heading_stays_one_comment_and_replaces_an_earlier_one() {
    let headed = |source: &str| quietly("sifive-u74", source, |settings| settings.heading = Some("-D a\nret".into())).0;
    let once = headed(&function("\tret\n"));
    assert_eq!(once, format!("# pipewright {} -D a\\nret\n{}", env!("CARGO_PKG_VERSION"), function("\tret\n")));
    assert_eq!(headed(&once), once);
}

#[test]
fn an_outlined_fragment_may_leave_an_address_in_its_callers_frame() {
    let fragment = "\t.type part, %function\npart:\n\tadd x8, sp, #16\n\tmov w9, #1\n\tret\n\t.size part, .-part\n";
    let source =
        function("\tstr x30, [sp, #-32]!\n\tbl part\n\tstr w9, [x8]\n\tldr x30, [sp], #32\n\tret\n") + fragment;
    let (text, _) = quietly("cortex-a55", &source, |settings| settings.options.pressure = pipewright::Pressure::Model);
    assert!(text.contains("x8, sp, #16"), "{text}");
}

#[test]
fn a_symbol_may_differ_from_an_alias_only_in_letter_case() {
    quietly(
        "cortex-a55",
        &format!("prime .req x3\n.equ PRIME, 7\n{}", function("\tmovz prime, #PRIME\n\tret\n")),
        |_| {},
    );
    quietly(
        "cortex-m7",
        &format!(
            ".syntax unified\n.thumb\nprime .req r3\n.equ PRIME, 7\n{}",
            function("\tmovw prime, #PRIME\n\tbx lr\n")
        ),
        |_| {},
    );
}

#[test]
fn a_new_frame_of_stores_has_its_unwind_directives() {
    let loads: String = (0..24).map(|at| format!("\tld a<v{at}>, {}(a0)\n", 8 * at)).collect();
    let stores: String = (0..24).map(|at| format!("\tsd a<v{at}>, {}(a1)\n", 8 * at)).collect();
    let (text, _) =
        quietly("sifive-u74", &function(&format!("\t.cfi_startproc\n{loads}{stores}\tret\n\t.cfi_endproc\n")), |_| {});
    let saved = text
        .lines()
        .find_map(|line| line.strip_prefix("\tsd\ts0, ")?.strip_suffix("(sp)"))
        .unwrap_or_else(|| panic!("{text}"));
    let depth = text.lines().find_map(|line| line.strip_prefix("\t.cfi_def_cfa_offset ")).unwrap();
    let offset = saved.parse::<i32>().unwrap() - depth.parse::<i32>().unwrap();
    assert!(text.contains(&format!(".cfi_offset s0, {offset}\n")) && text.contains(".cfi_restore s0"), "{text}");
}

/// A copy whose loop is half control.
const COPY: &str = "1:\tlw a4,0(a1)\n\tsw a4,0(a0)\n\taddi a0,a0,4\n\taddi a1,a1,4\n\tbne a1,a2,1b\n\tret\n";

fn iterations(machine: &Machine, body: &str) -> u32 {
    let output = attempt(machine, &function(body), |settings| settings.no_alias = true).unwrap();
    assert_eq!(output.messages, []);
    output.functions[0].regions[0].pipelined.as_ref().map_or(1, |pipelined| pipelined.iterations)
}

#[test]
fn a_loop_is_unrolled_only_if_it_runs_until_two_numbers_are_equal() {
    let core = named("sifive-u74").unwrap();
    assert!(iterations(core, COPY) > 1);
    assert_eq!(iterations(core, &COPY.replace("bne", "bltu")), 1);
    assert_eq!(iterations(core, &COPY.replace("bne a1", "bne a4")), 1);
}

#[test]
fn a_loop_from_one_constant_to_another_is_priced_at_its_own_trips() {
    let core = named("sifive-u74").unwrap();
    let counted = |start: u32| {
        let body = COPY.replace("bne a1,a2", "addi a3,a3,1\n\tbne a3,a2");
        iterations(core, &format!("\tli a2,120\n\tli a3,{start}\n{body}"))
    };
    assert!(counted(0) > 1);
    assert_eq!(counted(117), 1);
}

#[test]
fn a_branch_whose_test_is_not_described_is_not_unrolled() {
    let text = include_str!("../../targets/examples/rv32im.mdl");
    let machine = |text: &str| compile::text("core.mdl", text).into_machine().unwrap();
    assert!(iterations(&machine(text), COPY) > 1);
    let (start, rest) = text.split_once("insn branch").unwrap();
    let (when, end) = (rest.find(" when ").unwrap(), rest.find(';').unwrap());
    assert_eq!(iterations(&machine(&format!("{start}insn branch{}{}", &rest[..when], &rest[end..])), COPY), 1);
}

#[test]
fn a_limit_whose_steps_cancel_is_not_taken_to_be_invariant() {
    let body = "1:\tstr w5, [x1], #-8\n\tadd x0, x0, #4\n\tcmp x0, x1\n\tstr w6, [x1], #8\n\tb.ne 1b\n\tret\n";
    assert_eq!(iterations(named("cortex-a55").unwrap(), body), 1);
}

#[test]
fn arguments_that_may_overlap_are_answered_with_the_promise_that_parts_them() {
    let (_, output) =
        quietly("cortex-a55", &function(&SQUARES.replace("b.ne", "b.gt")), |settings| settings.explain = true);
    let report = format!("{:?}", output.functions[0].regions[0]);
    assert!(report.contains("--no-alias") && !report.contains("declared"), "{report}");
}

#[test]
fn a_counter_of_32_bits_is_unrolled_and_steps_once() {
    let body = |count: &str| {
        format!("1:\t// .trip 200\n\tldr w4, [x1], #4\n\tadd w0, w0, w4\n\t{count} 1b\n\tret\n").replace("; ", "\n\t")
    };
    for (count, step) in [
        ("subs w2, w2, #1; b.ne", "#3"),
        ("sub w2, w2, #1; cbnz w2,", "#4"),
        ("add w2, w2, #1; cmp w2, w3; b.ne", "#4"),
        ("add w2, w2, #1; cmp w2, #256; b.ne", "#4"),
    ] {
        let (text, output) = quietly("cortex-a55", &function(&body(count)), |_| {});
        assert_eq!(
            output.functions[0].regions[0].pipelined.as_ref().map(|kernel| kernel.iterations),
            Some(4),
            "{text}"
        );
        let is_step = |line: &str| line.contains("\tw") && !line.contains('[') && line.ends_with(step);
        assert!(text.lines().any(is_step), "{text}");
    }
    let body = "1:\tlw a4,0(a1)\n\taddi a1,a1,4\n\taddw a0,a0,a4\n\taddiw a2,a2,-1\n\tbnez a2,1b\n\tret\n";
    assert!(quietly("sifive-u74", &function(body), |_| {}).0.contains("addiw\ta2, a2, -4"));
}

#[test]
fn a_loop_that_counts_from_one_constant_to_another_is_unrolled() {
    let body =
        "\tmov x5, #0\n1:\tldr w4, [x1], #4\n\tadd w0, w0, w4\n\tadd x5, x5, #1\n\tcmp x5, #256\n\tb.ne 1b\n\tret\n";
    assert!(quietly("cortex-a55", &function(body), |_| {}).0.contains("unrolled 4 times"));
}

#[test]
fn a_list_stays_together_if_some_of_its_registers_are_fixed() {
    // A call keeps only a part of v14 and v15, so they stay where they are.
    let body = "stp d14, d15, [sp, #-32]!; str x30, [sp, #16]; ld4r {v14.4s, v15.4s, v16.4s, v17.4s}, [x0]; \
        mov v0.16b, v17.16b; mov v1.16b, v16.16b; bl g; ldr x30, [sp, #16]; ldp d14, d15, [sp], #32; ret\n"
        .replace("; ", "\n");
    let (text, _) = quietly("cortex-a55", &function(&body), |settings| settings.options.pressure = Pressure::Model);
    assert!(text.contains("{v14.4s, v15.4s, v16.4s, v17.4s}"), "{text}");
}

#[test]
fn a_counter_that_starts_as_a_few_low_bits_is_unrolled() {
    let body = "\tand r3, r0, #1\n\tand r3, r3, #3\n1:\t@ .trip 100\n\tadd r1, r1, r2\n\tsub r3, r3, #1\n\tcmn r3, #1\n\tbne 1b\n\tmov r0, r1\n\tbx lr\n";
    assert!(iterations(named("cortex-a8").unwrap(), body) > 1);
}
