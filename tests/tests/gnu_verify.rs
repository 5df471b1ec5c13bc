//! The check from text to text: each kind of fault that it has to see, beside a change that it has to accept.

use pipewright_targets::{Memory, Settings, Version, named, verify};

use crate::gnu::function;

fn verdict(
    core: &str,
    [before, after]: [&str; 2],
    set: impl Fn(&mut Settings),
) -> Result<usize, (Option<usize>, String)> {
    let mut settings = Settings::default();
    set(&mut settings);
    let [before, after] = [before, after].map(|body| function(&format!("\t{}\n", body.replace("; ", "\n\t"))));
    let outcome = verify(named(core).unwrap(), (before.as_bytes(), &settings), (after.as_bytes(), &settings));
    outcome.map_err(|findings| {
        findings
            .into_iter()
            .map(|(version, own)| (own.line.filter(|_| version == Version::After), own.text))
            .next()
            .unwrap()
    })
}

/// Holds that `right` does what `before` does, and that `wrong` does not.
#[track_caller]
fn tells_apart(core: &str, before: &str, right: &str, wrong: &str) {
    assert_eq!(verdict(core, [before, right], |_| {}), Ok(1));
    assert!(verdict(core, [before, wrong], |_| {}).is_err());
}

#[test]
fn registers_may_differ_and_values_may_not() {
    tells_apart(
        "cortex-a55",
        "ldr x9, [x1]; mul x0, x9, x2; ret",
        "ldr x10, [x1]; mul x0, x10, x2; ret",
        "ldr w10, [x1]; mul x0, x10, x2; ret",
    );
    let (line, text) =
        verdict("cortex-a55", ["nop; ldr x0, [x1]; ret", "nop; ldr x0, [x1, #8]; ret"], |_| {}).unwrap_err();
    assert!(line == Some(5) && text.contains("`ldr`"), "{line:?}: {text}");
}

#[test]
fn the_frame_outlives_its_last_access() {
    let start = "sub sp, sp, #16; add r2, sp, r1; str r0, [r2]";
    let [before, right, wrong] = [
        "ldr r0, [r2, #4]; add sp, sp, #16",
        "ldr r3, [r2, #4]; add sp, sp, #16; mov r0, r3; mov r3, ip",
        "add sp, sp, #16; ldr r0, [r2, #4]",
    ]
    .map(|end| format!("mov ip, r3; {start}; {end}; bx lr"));
    tells_apart("cortex-a8", &before, &right, &wrong);
}

#[test]
fn a_private_frame_may_change_and_preserved_registers_may_not() {
    tells_apart(
        "cortex-a8",
        "push {r4, lr}; ldr r4, [r0]; add r0, r4, r4; pop {r4, pc}",
        "ldr ip, [r0]; add r0, ip, ip; bx lr",
        "ldr r4, [r0]; add r0, r4, r4; bx lr",
    );
    tells_apart(
        "sifive-u74",
        "mul t0, a0, a0; add a0, t0, a1; ret",
        "addi sp, sp, -16; sd s1, 8(sp); mul s1, a0, a0; add a0, s1, a1; ld s1, 8(sp); addi sp, sp, 16; ret",
        "sd s1, -8(sp); mul s1, a0, a0; add a0, s1, a1; ld s1, -8(sp); ret",
    );
}

#[test]
fn an_argument_on_the_stack_is_no_saved_register() {
    let before = "push {r4, lr}; sub sp, sp, #8; str lr, [sp]; bl g; add sp, sp, #8; pop {r4, pc}";
    tells_apart(
        "cortex-a8",
        before,
        &before.replace("str lr, [sp]", "mov r4, lr; str r4, [sp]"),
        "push {r4, lr}; bl g; pop {r4, pc}",
    );
}

#[test]
fn results_and_arguments_of_calls_count() {
    tells_apart("cortex-a8", "mov r2, #1; mov r3, #2; bx lr", "mov r3, #2; mov r2, #1; bx lr", "mov r2, #1; bx lr");
    tells_apart("cortex-a55", "mov x7, #1; b g", "mov x9, #1; mov x7, x9; b g", "mov x7, #1; b h");
}

#[test]
fn a_whole_vector_cannot_wait_where_only_its_half_is_kept() {
    let around = |middle: &str| {
        format!(
            "stp x19, x30, [sp, #-48]!; str d8, [sp, #16]; mov x19, x0; ldr q16, [x0]; {middle}; str q17, [x19]; ldr d8, [sp, #16]; ldp x19, x30, [sp], #48; ret"
        )
    };
    let spilled = around("str q16, [sp, #32]; bl g; ldr q17, [sp, #32]");
    tells_apart(
        "cortex-a55",
        &spilled,
        &spilled.replace("q16", "q18"),
        &around("mov v8.16b, v16.16b; bl g; mov v17.16b, v8.16b"),
    );
}

#[test]
fn accesses_keep_their_order_unless_a_promise_parts_them() {
    let swapped = ["str x2, [x0]; ldr x3, [x1]; mov x0, x3; ret", "ldr x3, [x1]; str x2, [x0]; mov x0, x3; ret"];
    assert!(verdict("cortex-a55", swapped, |_| {}).unwrap_err().1.contains("overtakes"));
    assert_eq!(verdict("cortex-a55", swapped, |settings| settings.no_alias = true), Ok(1));
    let loads = ["ldr x2, [x0]; ldr x3, [x1]; add x0, x2, x3; ret", "ldr x3, [x1]; ldr x2, [x0]; add x0, x2, x3; ret"];
    assert_eq!(verdict("cortex-a55", loads, |_| {}), Ok(1));
    assert!(verdict("cortex-a55", loads, |settings| settings.memory = Memory::Ordered).is_err());
}

#[test]
fn a_reserved_register_is_not_even_saved() {
    let versions = ["ldr ip, [r0]; mov r0, ip; bx lr", "push {r9}; ldr r9, [r0]; mov r0, r9; pop {r9}; bx lr"];
    assert_eq!(verdict("cortex-a8", versions, |_| {}), Ok(1));
    assert!(verdict("cortex-a8", versions, |settings| settings.reserve = vec!["r9".into()]).is_err());
}

#[test]
fn secrets_keep_their_wipes() {
    let versions = ["sub sp, sp, #8; mov r1, #0; str r1, [sp]; add sp, sp, #8; bx lr", "mov r1, #0; bx lr"];
    assert_eq!(verdict("cortex-a8", versions, |_| {}), Ok(1));
    assert!(verdict("cortex-a8", versions, |settings| settings.secrets = true).is_err());
}

#[test]
fn a_loop_may_have_stages_but_not_lose_one() {
    let before = ".L1: ld t0, 0(a1); addi a1, a1, 8; add a0, a0, t0; bne a1, a2, .L1; ret";
    let staged = ".L1: ld t0, 0(a1); addi a1, a1, 8; beq a1, a2, .L3; .L2: add a0, a0, t0; ld t0, 0(a1); addi a1, a1, 8; bne a1, a2, .L2; .L3: add a0, a0, t0; ret";
    tells_apart("sifive-u74", before, staged, &staged.replace(".L3: add a0, a0, t0", "add a0, a0, t0; .L3:"));
}

#[test]
fn data_has_to_be_the_same_and_what_cannot_be_read_is_not_passed() {
    let pool = "ldr r0, 1f; bx lr; 1: .word 5";
    assert!(verdict("cortex-a8", [pool, &pool.replace('5', "6")], |_| {}).is_err());
    let computed = "add pc, pc, r0; mov r0, #1; bx lr";
    assert!(
        verdict("cortex-a8", [computed, &computed.replace("#1", "#2")], |_| {})
            .unwrap_err()
            .1
            .contains("nothing can be decided")
    );
    assert!(verdict("c674x", ["nop", "nop"], |_| {}).unwrap_err().1.contains("nothing can be decided"));
}

#[test]
fn an_unrolled_loop_is_entered_only_with_whole_trips_left() {
    let (core, settings) = (named("sifive-u74").unwrap(), Settings::default());
    let before = function("1:\tsw a3, 0(a0)\n\taddi a0, a0, 4\n\tbne a0, a1, 1b\n\tret\n");
    let after = pipewright_targets::schedule(core, before.as_bytes(), &settings).unwrap().text;
    let after = String::from_utf8(after).unwrap();
    let verdict = |after: &str| verify(core, (before.as_bytes(), &settings), (after.as_bytes(), &settings)).ok();
    assert_eq!((after.matches(", 15\n").count(), verdict(&after)), (2, Some(1)), "{after}");
    assert_eq!(verdict(&after.replace(", 15\n", ", 7\n")), None);
}

#[test]
fn a_conditional_load_may_change_places_with_another_of_its_word() {
    tells_apart(
        "cortex-a8",
        "cmp r2, #0; ldr r3, [r0]; ldrge r1, [r0]; add r0, r1, r3; bx lr",
        "cmp r2, #0; ldrge r1, [r0]; ldr r3, [r0]; add r0, r1, r3; bx lr",
        "cmp r2, #0; ldrlt r1, [r0]; ldr r3, [r0]; add r0, r1, r3; bx lr",
    );
}

#[test]
fn a_row_of_branches_is_found_past_a_write_to_other_flags() {
    let [before, right, wrong] =
        ["vcmp.f64 d0, d1; cmp r0, #0", "cmp r0, #0; vcmp.f64 d0, d1", "cmp r0, #0; vcmp.f64 d0, d1; cmp r1, #0"]
            .map(|test| format!("{test}; addls pc, pc, r0, lsl #2; b 1f; b 2f; 1: mov r0, #1; 2: bx lr"));
    tells_apart("cortex-a8", &before, &right, &wrong);
}

#[test]
fn the_head_of_a_staged_loop_is_no_way_in() {
    let [before, right, wrong] = [
        ".Lloop: ldr r3, [r1], #4; subs r2, r2, #1; bne .Lloop",
        ".Lloop: ldr r3, [r1], #4; subs r2, r2, #1; bne .Lnew; b .Lend; .Lnew: ldr r3, [r1], #4; subs r2, r2, #1; bne .Lnew; .Lend:",
        ".Lloop: ldr r3, [r1], #4; subs r2, r2, #1; bne .Lnew; b .Lend; .Lnew: ldr r3, [r1], #8; subs r2, r2, #1; bne .Lnew; .Lend:",
    ]
    .map(|body| format!("ldr pc, [pc, r0, lsl #2]; b .Lcase; .word .Lcase; .Lcase: add r2, r2, #1; {body}; mov r0, r3; bx lr"));
    tells_apart("cortex-a8", &before, &right, &wrong);
}

#[test]
fn a_new_label_stands_for_the_block_that_it_is_in() {
    let [before, right, wrong] = [
        "b.ne .La; add x0, x0, #1; .La: mov x0, x0; .Lb:",
        "b.ne .Lnew; add x0, x0, #1; .La:; .Lnew:; .Lb:",
        "b.ne .Lnew; .Lnew: add x0, x0, #1; .La:; .Lb:",
    ]
    .map(|rest| format!("cbz x1, .Lb; cmp x2, #0; {rest} ret"));
    tells_apart("cortex-a55", &before, &right, &wrong);
}

#[test]
fn the_zero_register_can_be_both_read_and_written() {
    tells_apart(
        "cortex-a55",
        "casal wzr, w1, [x0]; ret",
        "casal wzr, w1, [x0]; mov x0, x0; ret",
        "casal w2, w1, [x0]; ret",
    );
}
