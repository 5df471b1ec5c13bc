//! GNU assembly for ARM in, the same rescheduled out.

use std::path::Path;
use std::process::Command;

use pipewright::{Pipeline, Pressure};
use pipewright_targets::{Message, Settings, Severity};
use pipewright_tests::{corpus, judge};

const HEAD: &str = ".syntax unified; .fpu neon; .global f; .type f, %function\n";

pub fn settings(pressure: Pressure, no_alias: bool) -> Settings {
    let mut settings = Settings::default();
    (settings.options.effort, settings.options.pressure, settings.no_alias) = (0, pressure, no_alias);
    settings
}

/// The output and the messages, of which none may be worse than a warning.
pub fn schedule_for(cpu: &str, source: &[u8], settings: &Settings) -> (String, Vec<Message>) {
    let machine = pipewright_targets::named(cpu).unwrap();
    let output = pipewright_targets::schedule(machine, source, settings).unwrap_or_else(|errors| panic!("{errors:#?}"));
    assert!(output.messages.iter().all(|message| message.severity < Severity::Error), "{:#?}", output.messages);
    (String::from_utf8_lossy(&output.text).into_owned(), output.messages)
}

pub fn schedule(source: &str) -> (String, Vec<Message>) {
    schedule_for("cortex-a8", source.as_bytes(), &settings(Pressure::Model, false))
}

/// A function `f`, whose `body` starts on line 3. A `/` between spaces starts a new line.
pub fn function(body: &str) -> String {
    format!("{HEAD}f:\n{}\n", body.replace(" / ", "\n"))
}

/// The lines of `text` with single spaces, without our own comments.
pub fn lines(text: &str) -> Vec<String> {
    let lines = text.lines().map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "));
    lines.filter(|line| !line.starts_with("@ pipewright")).collect()
}

/// What becomes of `body`, which must give no warning.
pub fn code(body: &str) -> Vec<String> {
    code_by(Pressure::Model, body)
}

fn best_code(body: &str) -> Vec<String> {
    code_by(Pressure::Best, body)
}

fn code_by(pressure: Pressure, body: &str) -> Vec<String> {
    let (text, messages) = schedule_for("cortex-a8", function(body).as_bytes(), &settings(pressure, false));
    assert_eq!(messages, [], "{text}");
    lines(&text).split_off(2)
}

pub fn position(code: &[String], text: &str) -> usize {
    let found: Vec<usize> = (0..code.len()).filter(|&at| code[at].contains(text)).collect();
    assert_eq!(found.len(), 1, "`{text}` in {code:#?}");
    found[0]
}

pub fn has(code: &[String], text: &str) -> bool {
    code.iter().any(|line| line.contains(text))
}

fn error(source: &str) -> Message {
    let machine = pipewright_targets::named("cortex-a8").unwrap();
    pipewright_targets::schedule(machine, source.as_bytes(), &Settings::default()).expect_err(source).remove(0)
}

#[test]
fn the_registers_of_the_source_do_not_limit_the_order() {
    let code = code("ldr r3, [r0] / mul r2, r3, r3 / ldr r3, [r0, #4] / mla r0, r3, r3, r2 / bx lr");
    assert!(position(&code, "#4]") < position(&code, "mul"), "{code:#?}");
}

#[test]
fn a_private_slot_becomes_a_value() {
    let code = code(
        "push {r4} / sub sp, #8 / str r0, [sp, #4] / ldr r4, [sp, #4] / add r0, r4, r4 / add sp, #8 / pop {r4} / bx lr",
    );
    assert!(!has(&code, "[sp"), "{code:#?}");
}

#[test]
fn a_slot_whose_address_escapes_stays() {
    let code = code(
        "push {r4, lr} / sub sp, #8 / str r0, [sp] / mov r0, sp / bl g / ldr r0, [sp] / add sp, #8 / pop {r4, pc}",
    );
    assert!(position(&code, "str") < position(&code, "bl g") && position(&code, "bl g") < position(&code, "ldr"));
}

#[test]
fn an_argument_on_the_stack_is_found_in_the_new_frame() {
    assert_eq!(code("push {r4, r5} / ldr r0, [sp, #12] / pop {r4, r5} / bx lr"), ["ldr r0, [sp, #4]", "bx lr"]);
}

#[test]
fn only_a_promise_lets_a_load_pass_a_store_through_another_pointer() {
    let passes = |load: &str, no_alias| {
        let source = function(&format!(
            "sub ip, r0, r1 / ldr r3, [r1] / mul r2, r3, r3 / str r2, [r0] / {load} / mul r0, r3, r3 / bx lr"
        ));
        let code = lines(&schedule_for("cortex-a8", source.as_bytes(), &settings(Pressure::Model, no_alias)).0);
        position(&code, "ldrb") < position(&code, "str")
    };
    assert!(passes("ldrb r3, [r0, #4]", false) && passes("ldrb r3, [r1, #4]", true));
    assert!(!passes("ldrb r3, [r1, #4]", false) && !passes("ldrb r3, [r1, ip]", true));
}

#[test]
fn comments_and_locations_travel_and_debug_labels_keep_their_order() {
    let code = code(
        ".LVL0: / .loc 1 7 0 / ldr r3, [r0] / mul r2, r3, r3 / .LVL1: / .loc 1 8 0 / @ above / ldr r3, [r0, #4] @ beside / mla r0, r3, r3, r2 / bx lr",
    );
    let location = |text| code[..position(&code, text)].iter().rfind(|line| line.starts_with(".loc")).unwrap();
    assert_eq!([location("@ beside"), location("mul"), location("mla")], [".loc 1 8 0", ".loc 1 7 0", ".loc 1 8 0"]);
    assert_eq!(position(&code, "@ above") + 1, position(&code, "#4] @ beside"));
    assert!(
        position(&code, "@ beside") < position(&code, "mul") && position(&code, ".LVL0") < position(&code, ".LVL1")
    );
}

#[test]
fn data_and_directives_survive_byte_for_byte() {
    let tail = "\t.align  2 @ pool\n.Lk:  .word 1 ;.word\t2\n .size f,.-f\n.data\nd:.ascii \"a@b;\" /* x\n y */\n";
    assert!(schedule(&format!("{}{tail}", function("ldr r0, .Lk+4 / bx lr"))).0.ends_with(tail));
}

#[test]
fn the_label_of_an_addition_to_pc_moves_with_it() {
    let code = code(
        "ldr r3, .Lk / .LPIC0: add r3, pc, r3 / ldr r1, [r0] / ldr r0, [r3, r1] / bx lr / .Lk: .word x-(.LPIC0+8)",
    );
    assert_eq!(position(&code, ".LPIC0:") + 1, position(&code, "pc, r"));
    assert!(position(&code, "[r0]") < position(&code, ".LPIC0:"), "{code:#?}");
}

#[test]
fn it_blocks_are_rebuilt() {
    let code = code(".thumb / cmp r0, #0 / it eq / moveq r0, r1 / it ne / addne r0, r0, r2 / bx lr");
    assert!(code[position(&code, "ite ")..][1..3].iter().all(|line| line.contains("eq") || line.contains("ne")));
}

#[test]
fn unwind_directives_describe_the_new_frame() {
    let code = code(
        ".fnstart / .cfi_startproc / .save {r4, r5, r6, lr} / push {r4, r5, r6, lr} / .cfi_def_cfa_offset 16 / mov r4, r0 / bl g / add r0, r4 / pop {r4, r5, r6, pc} / .cfi_endproc / .fnend",
    );
    let expected =
        [".save {r4, lr}", "push {r4, lr}", ".cfi_def_cfa_offset 8", ".cfi_offset r4, -8", ".cfi_offset lr, -4"];
    assert_eq!(code[2..7], expected);
}

#[test]
fn an_early_return_needs_no_frame() {
    let code = code("cmp r0, #0 / bxeq lr / push {r4, lr} / bl g / pop {r4, pc}");
    assert!(position(&code, "bxeq") < position(&code, "push"));
}

#[test]
fn ambiguous_suffixes_and_divided_syntax_are_read() {
    let code = code(
        "cmp r0, r1 / bls 1f / lsls r0, r0, #1 / movcs r0, r1 / mls r0, r1, r2, r0 / teq r0, r1 / 1: / .syntax divided / ldrhsb r0, [r1] / subges r0, r0, #1 / bx lr",
    );
    assert!(
        ["bls 1f", "lsls", "movcs", "mls", "teq", "ldrcsb", "subges"].iter().all(|text| has(&code, text)),
        "{code:#?}"
    );
}

#[test]
fn the_old_names_of_vfp_instructions_are_read() {
    let code = code(
        "flds s1, [r0] / fmacs s0, s1, s1 / fcmpezs s0 / fmstat / fnegslt s0, s0 / ftosizs s0, s0 / fmrs r0, s0 / bx lr",
    );
    let names: Vec<&str> = code.iter().filter_map(|line| line.split(' ').next()).collect();
    assert_eq!(names, ["vldr", "vmla.f32", "vcmpe.f32", "vmrs", "vneglt.f32", "vcvt.s32.f32", "vmov", "bx"]);
}

#[test]
fn a_fixed_point_conversion_names_its_register_twice() {
    assert_eq!(code("vcvt.f32.s32 s0, s0, #16 / bx lr")[0], "vcvt.f32.s32 s0, s0, #16");
}

#[test]
fn a_full_frame_is_not_padded_with_a_register_that_a_tail_call_reads() {
    let writes: String = (4..12).map(|number| format!("ldr r{number}, [r0, #{}] / ", 4 * number)).collect();
    let code = best_code(&format!(
        "push {{r4-r11, lr}} / vpush {{d8}} / {writes}vldr d8, [r0] / stm r0!, {{r4-r11}} / vstm r0!, {{d0-d15}} / vstm r0, {{d16-d31}} / ldr ip, [r1] / vpop {{d8}} / pop {{r4-r11, lr}} / bx ip"
    ));
    assert!(!code[position(&code, "pop {r4")].contains("r12"), "{code:#?}");
}

#[test]
fn a_frame_is_not_padded_with_a_register_that_may_hold_a_global_variable() {
    assert!(!has(&code("push {r11, lr} / bl g / mov r0, #0 / pop {r11, pc}"), "r4"));
}

#[test]
fn a_function_with_an_unpredictable_instruction_is_left_as_it_is() {
    let clashes = [
        "ldr r1, [r1], #4",
        "ldrd r0, r1, [r1, #8]!",
        "ldm r1!, {r0, r1}",
        "umull r0, r0, r1, r2",
        "vmov r0, r0, d0",
        "vzip.8 d0, d0",
        "strex r0, r0, [r1]",
    ];
    for clash in clashes {
        let source = function(&format!("{clash} / bx lr"));
        let (text, messages) = schedule(&source);
        assert_eq!(text, source);
        assert!(matches!(&messages[..], [only] if only.line == Some(3) && only.text.contains("two roles")), "{clash}");
    }
}

#[test]
fn a_frame_that_nothing_takes_down_is_no_private_convention() {
    code("push {r3, lr} / bl abort");
    code("cmp r0, #0 / beq 1f / push {r4, lr} / bl abort(PLT) / 1: bx lr");
    code("push {fp, lr} / add fp, sp, #4 / bl g / pop {fp, pc}");
}

#[test]
fn flags_from_an_address_in_the_frame_are_no_result() {
    let body = ".thumb / push {r7} / sub sp, #12 / add r7, sp, #0 / str r0, [r7] / ldr r0, [r7] / adds r7, #12 / mov sp, r7 / pop {r7} / bx lr";
    let expected = [".thumb", "push {r7}", "add r7, sp, #0", "pop {r7}", "bx lr", ".word f"];
    assert_eq!(code(&format!("{body} / .word f")), expected);
}

#[test]
fn a_frame_that_stays_leaves_room_for_a_register_that_is_saved_and_then_read() {
    let all = "{r4-r11, lr}";
    best_code(&format!("push {all} / mov ip, sp / str r8, [ip, r9] / pop {all} / bx lr"));
}

#[test]
fn an_access_passes_a_conditional_one_whose_base_was_moved_under_that_condition() {
    let code = code(
        "cmp r2, #0 / addne r1, r1, r2 / mul r3, r3, r3 / strne r3, [r1] / ldr r0, [r1, #4] / mul r0, r0, r0 / bx lr",
    );
    assert!(position(&code, "ldr") < position(&code, "strne"), "{code:#?}");
}

#[test]
fn a_conditional_write_may_be_settled_by_a_later_conditional_return() {
    code("vldrls d0, [r0, #24] / b 1f / 1: bxhi lr / b g");
}

#[test]
fn a_loop_may_be_entered_in_its_middle() {
    code("b 3f / 1: add r0, r0, #4 / 2: str r1, [r0] / subs r1, r1, #1 / bge 1b / bx lr / 3: mul r0, r1, r1 / b 2b");
}

#[test]
fn a_result_that_only_a_private_caller_could_read_is_kept() {
    let code = code("add ip, r0, r1 / cmp r0, r1 / bx lr");
    assert!(has(&code, "add r12, r0, r1") && has(&code, "cmp"), "{code:#?}");
}

#[test]
fn a_unit_without_neon_gets_no_high_registers() {
    let body = "vldr d0, [r0] / vmul.f64 d0, d0, d0 / vstr d0, [r0] / ".repeat(12).replace("[r0]", "[r0, #8]");
    assert!(
        !code(&format!(".fpu vfpv3-d16 / {body}bx lr"))
            .iter()
            .any(|line| line.contains("d16") && !line.contains(".fpu"))
    );
}

#[test]
fn what_cannot_be_analysed_is_named_with_its_line() {
    let (keeps, left) = ("keeps its registers", "is left as it is");
    for (body, line, outcome, reason) in [
        ("mov r0, r1 / svc #0 / bx lr", 4, keeps, "`svc #0` is an unknown instruction"),
        ("push {r4, lr} / bl _setjmp / pop {r4, pc}", 4, keeps, "returns twice"),
        ("cmp r0, #0 / addls pc, pc, r0, lsl #2 / b 1f / b 1f / 1: bx lr", 5, keeps, "a row of branches"),
        ("cmp r0, #1 / addls pc, pc, r0, lsl #2 / b 1f / b 1f / 1: bx lr", 4, left, "computed jump"),
        ("add pc, r0, r1", 3, left, "computed jump"),
        ("nop / add pc, pc, r0, lsl #2 / bx lr", 4, left, "computed jump"),
        (".thumb / tbb [pc, r0] / .byte 1, 1 / bx lr", 4, left, "computed jump"),
        ("sub r0, pc, #16 / bx lr", 3, keeps, "its own address"),
        (".thumb / mov r0, pc / bx lr", 4, left, "its own address"),
        ("adr lr, 1f / b g / 1: bx lr", 3, left, "address taken"),
        ("vmsr fpscr, r0 / bx lr", 3, left, "short vectors"),
        ("#include \"asm.h\" / bx lr", 3, left, "may change"),
    ] {
        let source = function(body);
        let (text, messages) = schedule(&source);
        let [message] = &messages[..] else { panic!("{body}: {messages:#?}") };
        assert!(message.text.contains(outcome) && message.text.contains(reason), "{body}: {message:?}");
        assert_eq!(message.line, Some(line), "{body}");
        assert!(outcome == keeps || text == source, "{text}");
    }
}

#[test]
fn a_macro_call_that_cannot_be_expanded_leaves_only_its_own_function_alone() {
    let source = format!(
        ".macro twice r / .rept N / add \\r, \\r, \\r / .endr / .endm / {} .global g / g: MOV R0, R1 / bx lr",
        function("twice r0 / bx lr")
    );
    let (text, messages) = schedule(&source.replace(" / ", "\n"));
    assert!(matches!(&messages[..], [_, message] if message.text.contains("calls a macro") && message.line == Some(8)));
    assert!(text.contains("twice r0\nbx lr\n") && text.contains("mov\tr0, r1"), "{text}");
}

#[test]
fn private_conventions_and_jump_tables_cost_no_warning_and_no_register() {
    for (body, kept) in [
        ("add r4, r4, r0 / bx lr", "add r4, r4, r0"),
        ("push {r4, lr} / mov r5, #1 / bl 1f / pop {r4, pc} / 1: add r0, r0, r5 / bx lr", "mov r5, #1"),
        ("push {r4, lr} / mov r4, r0 / bl g / pop {r4, pc}", "mov r4, r0"),
        (
            ".thumb / mov ip, r1 / tbb [pc, r0] / 0: .byte (1f-0b)/2, (2f-0b)/2 / 1: mov r0, ip / 2: bx lr",
            "mov r12, r1",
        ),
        ("mov r6, #2 / .global h / h: bx lr", "mov r6, #2"),
    ] {
        assert!(has(&code(body), kept), "{body}");
    }
}

#[test]
fn nothing_crosses_an_unknown_instruction() {
    let (text, _) =
        schedule(&function("ldr r3, [r0] / mul r2, r3, r3 / MCR p15, 0, r2, c7, c5, 0 / ldr r1, [r0, #4] / bx lr"));
    assert_eq!(
        lines(&text)[2..],
        ["ldr r3, [r0]", "mul r2, r3, r3", "MCR p15, 0, r2, c7, c5, 0", "ldr r1, [r0, #4]", "bx lr"]
    );
}

/// A function of `out`, `in` and `n` whose literal and whose `cbz` are out of reach if its instructions are wide.
fn at_the_limit() -> String {
    let skipped = "adds r3, r3, r2 / ".repeat(60);
    let filler = "eors r3, r2 / adds r2, r2, r3 / ".repeat(210);
    function(&format!(
        ".thumb / vldr d0, .Lk+8 / vstr d0, [r0] / ldr r3, [r1] / cbz r2, 1f / {skipped}1: {filler}str r3, [r0, #8] / bx lr / \
         .align 3 / .Lk: .word 1, 2 / .short 3, 4 / .word 5 / .size f, .-f"
    ))
    .replace("f:\n.thumb", ".thumb\nf:")
}

#[test]
fn literals_and_short_branches_stay_in_reach() {
    let (text, messages) = schedule(&at_the_limit());
    let code = lines(&text);
    assert_eq!(messages, []);
    assert_eq!(code[position(&code, "cbnz") + 1], "b 1f");
    let label = code[position(&code, "vldr")].rsplit(' ').next().unwrap();
    assert_eq!(code[position(&code, &format!("{label}:")) + 1..][..3], [".short 3", ".short 4", ".word 5"]);
}

#[test]
fn bad_input_is_named() {
    let kernel = String::from_utf8(corpus::read("arm/kernels/narrow_hash.s")).unwrap();
    let cut = |at: &str| error(&kernel[..kernel.rfind(at).unwrap() + at.len()]);
    for message in
        [cut("\tmul\tr1,"), cut("narrow_hash:"), cut("\tbne\t.L"), error(&function(".cfi_startproc / bx lr"))]
    {
        assert!(message.help.as_ref().is_some_and(|help| help.contains("cut off")), "{message:?}");
    }
    let linear = String::from_utf8(corpus::read("c6x/kernels/dotp16.sa")).unwrap();
    assert!(error(&linear).help.unwrap().contains("c674x"));
    assert!(error("f:\n movl 4(%esp), %eax\n addl $1, %eax\n ret\n").text.contains("not ARMv7"));
}

#[test]
fn no_prefix_of_a_file_causes_a_panic() {
    let machine = pipewright_targets::named("cortex-a8").unwrap();
    for name in ["habits/divided.s", "traps/unknown_insn.s", "traps/thumb_it.s"] {
        let source = corpus::read(&format!("arm/{name}"));
        for end in (0..source.len()).step_by(13) {
            let outcome = pipewright_targets::schedule(machine, &source[..end], &settings(Pressure::None, false));
            let messages = outcome.map_or_else(|messages| messages, |output| output.messages);
            assert!(messages.iter().all(|message| message.severity != Severity::Internal), "{name} {end}");
        }
    }
}

#[test]
fn asking_for_a_pipelined_loop_gets_a_note() {
    let mut settings = settings(Pressure::Model, false);
    settings.options.pipeline = Pipeline::Iterative;
    let (_, messages) = schedule_for("cortex-a8", function("bx lr").as_bytes(), &settings);
    assert!(
        matches!(&messages[..], [note] if note.severity == Severity::Note && note.text.contains("cut into stages"))
    );
}

#[test]
fn a_loop_gets_its_cycles_and_its_limit() {
    let comment = |body: &str| {
        let (text, _) =
            schedule(&function(&format!("sub sp, #8 / 1: {body} / subs r2, #1 / bne 1b / add sp, #8 / bx lr")));
        text.lines().find_map(|line| Some(line.trim().strip_prefix("@ pipewright: ")?.to_owned())).unwrap()
    };
    assert_eq!(comment("mul r0, r0, r1"), "6 -> 6 cycles; at least 6 because of a recurrence");
    assert!(comment("vst1.8 {d0-d3}, [r0]! / vst1.8 {d0-d3}, [r1]!").ends_with("at least 6 because of memory"));
    // The cycles before are those of the source, whose slot has since become a register.
    let through_a_slot = comment("mul r0, r0, r1 / str r0, [sp] / ldr r0, [sp]");
    assert!(through_a_slot.contains(" -> 6 cycles") && !through_a_slot.starts_with("6 "), "{through_a_slot}");
}

#[test]
fn a_function_that_gains_nothing_is_written_as_it_came_and_still_reported() {
    let source = function("PUSH {v1,lr} / bl g / add a1, #1  @ one more / pop {v1,pc}");
    let machine = pipewright_targets::named("cortex-a8").unwrap();
    let output = pipewright_targets::schedule(machine, source.as_bytes(), &Settings::default()).unwrap();
    assert_eq!(String::from_utf8_lossy(&output.text), source);
    let [report] = &output.functions[..] else { panic!("{:#?}", output.functions) };
    assert!(report.regions.iter().all(|region| region.cycles == f64::from(region.cycles_before)), "{report}");
}

#[test]
fn our_own_output_can_be_scheduled_again() {
    let once = schedule(&String::from_utf8(corpus::read("arm/habits/early_exits.s")).unwrap()).0;
    let (twice, messages) = schedule(&once);
    assert_eq!((messages, twice.matches("@ pipewright").count()), (vec![], 1));
}

#[test]
fn the_traps_that_need_no_spill_get_none() {
    for name in ["three_fields", "wide_sum"] {
        let source = corpus::read(&format!("arm/traps/{name}.s"));
        let code = lines(&schedule_for("cortex-a8", &source, &settings(Pressure::Best, true)).0);
        let top = code.iter().position(|line| line.starts_with(".L")).unwrap();
        let bottom = code.iter().rposition(|line| line.starts_with("bne")).unwrap();
        assert!(!has(&code[top..bottom], "[sp"), "{code:#?}");
    }
}

/// Schedules the file at `path` in several ways, and runs each result against it.
fn run(path: &Path) {
    let no_alias = std::fs::read_to_string(path.with_extension("json")).unwrap().contains("\"noalias\": true");
    for (cpu, pressure) in [("cortex-a8", Pressure::Best), ("cortex-a9", Pressure::None)] {
        let (text, _) = schedule_for(cpu, &std::fs::read(path).unwrap(), &settings(pressure, no_alias));
        judge::compare_arm(path, text.as_bytes())
            .unwrap_or_else(|error| panic!("{} on {cpu}: {error}", path.display()));
    }
}

#[test]
#[ignore = "needs ARM binutils and qemu"]
fn the_corpus_runs_as_it_did() {
    for folder in ["arm/habits", "arm/traps", "arm/kernels"] {
        corpus::files(folder, "s").iter().for_each(|path| run(path));
    }
}

#[test]
#[ignore = "needs ARM binutils and qemu"]
fn an_island_and_a_relaxed_branch_run() {
    let folder = tempfile::tempdir().unwrap();
    let spec = String::from_utf8(corpus::read("arm/habits/early_exits.json")).unwrap();
    std::fs::write(folder.path().join("f.json"), spec.replace("early_exits", "f").replace("\"7*n\"", "\"3\"")).unwrap();
    std::fs::write(folder.path().join("f.s"), at_the_limit()).unwrap();
    run(&folder.path().join("f.s"));
}

#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn compiler_output_runs_as_it_did() {
    let folder = tempfile::tempdir().unwrap();
    let builds = ["-O2 -mthumb", "-Os -mthumb -g", "-O0 -mthumb", "-O3 -marm -g -fPIC"];
    for (program, flags) in corpus::files("arm/kernels", "c").iter().zip(builds.iter().cycle()) {
        let path = folder.path().join("compiled.s");
        let mut gcc = Command::new("arm-linux-gnueabihf-gcc");
        judge::run(gcc.args(["-mfpu=neon", "-S"]).args(flags.split(' ')).arg(program).arg("-o").arg(&path)).unwrap();
        std::fs::copy(program.with_extension("json"), path.with_extension("json")).unwrap();
        run(&path);
    }
}

#[test]
#[ignore = "needs GCC for ARM and qemu"]
fn whole_programs_print_what_they_did() {
    let folder = tempfile::tempdir().unwrap();
    let [path, program] = ["program.s", "program"].map(|name| folder.path().join(name));
    let printed = |text: &[u8]| {
        std::fs::write(&path, text).unwrap();
        judge::run(Command::new("arm-linux-gnueabihf-gcc").arg("-static").arg(&path).arg("-o").arg(&program)).unwrap();
        judge::run(Command::new("qemu-arm").arg(&program)).unwrap()
    };
    for source in corpus::files("arm/programs", "c") {
        for flags in ["-O2 -mthumb -g", "-Os -mthumb -fPIC", "-O0 -marm", "-O3 -marm -fPIC"] {
            let mut gcc = Command::new("arm-linux-gnueabihf-gcc");
            gcc.args(["-mfpu=neon", "-funwind-tables", "-S", "-o-"]).args(flags.split(' ')).arg(&source);
            let before = judge::run(&mut gcc).unwrap();
            let (after, _) = schedule_for("cortex-a8", before.as_bytes(), &settings(Pressure::Best, false));
            assert_ne!(lines(&after), lines(&before), "{source:?} {flags}");
            assert_eq!(printed(after.as_bytes()), printed(before.as_bytes()), "{source:?} {flags}");
        }
    }
}
