//! The options of the C6X dialect, and descriptions that extend a shipped core.

use std::fs;

use pipewright::{Machine, Pressure};
use pipewright_mdl::compile;
use pipewright_targets::{Memory, Message, Settings, Severity};
use pipewright_tests::c6x::cores;
use pipewright_tests::corpus;

use crate::c6x::{find, function, position, quick, statements};
use crate::c6x_field::cycles;

fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = quick();
    change(&mut settings);
    settings
}

fn reserving(names: &str) -> Settings {
    settings(|settings| settings.reserve = names.split(' ').map(String::from).collect())
}

/// The statements of the output, or else the first message that is worse than a note.
fn attempt(machine: &Machine, source: &str, settings: &Settings) -> Result<Vec<String>, Message> {
    let output = pipewright_targets::schedule(machine, source.as_bytes(), settings).map_err(|mut all| all.remove(0))?;
    let complaint = output.messages.into_iter().find(|message| message.severity > Severity::Note);
    complaint.map_or(Ok(statements(&String::from_utf8(output.text).unwrap())), Err)
}

fn run(source: &str, settings: &Settings) -> Result<Vec<String>, Message> {
    attempt(cores()[0], source, settings)
}

fn extension(instructions: &str, rules: &str) -> Machine {
    let text = format!(
        "import c64x+;\nisa more extends c6000 {{ {instructions} }}\ncpu mine: more extends c64x+ {{ {rules} }}"
    );
    compile::text("mine.mdl", &text).into_machine().unwrap()
}

#[test]
fn symbols_can_be_defined_from_outside() {
    let source = " .if !$isdefed(\"N\")\nN .set 1\n .endif\n .byte N * 2, .LARGE_MODEL";
    let defining = |pairs: &[(&str, &str)]| {
        run(source, &settings(|settings| settings.defines = pairs.iter().map(|&(a, b)| (a.into(), b.into())).collect()))
    };
    assert_eq!(defining(&[]).unwrap(), [".byte 2, 1"]);
    assert_eq!(defining(&[("N", "9"), ("N", "1+2"), (".LARGE_MODEL", "0")]).unwrap(), [".byte 6, 0"]);
    for bad in [("N", "1+"), ("2N", "1")] {
        assert!(defining(&[bad]).unwrap_err().help.unwrap().contains("-D NAME"));
    }
}

#[test]
fn an_include_is_found_beside_its_file_and_then_in_each_folder() {
    let root = tempfile::tempdir().unwrap();
    for (path, byte) in [("own/a", 1), ("first/a", 2), ("first/b", 3), ("second/b", 4), ("second/c", 5)] {
        fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
        fs::write(root.path().join(path), format!(" .byte {byte}")).unwrap();
    }
    let settings = settings(|settings| {
        settings.path = Some(root.path().join("own/main.sa"));
        settings.include_folders = ["first", "second"].map(|folder| root.path().join(folder)).into();
    });
    assert_eq!(run(" .include a\n .copy \"b\"\n .include c", &settings).unwrap(), [".byte 1", ".byte 3", ".byte 5"]);
    assert!(run(" .include d", &settings).unwrap_err().help.unwrap().contains("-I"));
}

#[test]
fn a_reserved_register_is_never_written() {
    let names = "A0 B0 A3 A5 B5 A7 A8 A10 B10 A11 A16 B16";
    let described = extension("", &format!("reserved {};", names.replace(' ', ", ")));
    for file in ["habits/calls.sa", "kernels/fir16.sa"] {
        let source = String::from_utf8(corpus::read(&format!("c6x/{file}"))).unwrap();
        for code in [run(&source, &reserving(names)), attempt(&described, &source, &quick())] {
            // The fifth argument arrives in A8, and is read there.
            let code = code.unwrap();
            let last_operands =
                code.iter().filter(|line| !line.contains("stw")).filter_map(|line| line.rsplit(' ').next());
            let mut written = last_operands.flat_map(|operand| operand.split(':'));
            assert_eq!(written.find(|name| names.split(' ').any(|reserved| reserved == *name)), None, "{code:#?}");
        }
    }
    let stepped =
        run(&function("again: STW x, *p++ / ADD x, 1, x / SUB n, 1, n / [n] B again"), &reserving("A4 B4 ILC"));
    let stepped = stepped.unwrap();
    let writes = |line: &String| ["A4++", "sploop"].iter().any(|text| line.contains(text)) || line.ends_with("B4");
    assert!(!stepped.iter().any(writes), "{stepped:#?}");
}

#[test]
fn what_would_write_a_reserved_register_is_pointed_out() {
    for (body, name) in [(".return x", "A4"), (".call g(x, n)", "B4"), (".call g()", "B3"), (".call x = g()", "A4")] {
        let message = run(&function(body), &reserving(name)).unwrap_err();
        assert!(message.severity == Severity::Error && message.text.starts_with(name), "{message:?}");
    }
    assert!(run(&function(".call g()"), &reserving("B15")).unwrap_err().help.unwrap().contains("B15"));
    assert_eq!(run(&function("ADD A10, x, A10"), &reserving("A10")).unwrap_err().severity, Severity::Warning);
    assert!(run(&function(""), &reserving("r9")).unwrap_err().text.contains("`r9`"));
}

#[test]
fn ordered_accesses_keep_their_order() {
    let body =
        ".no_mdep / .reg a, b / MPY32 x, x, a / LDH *+p[a], a / LDB *n, b / STW x, *n[1] / ADD a, b, a / .return a";
    let order = |memory| {
        let code = run(&function(body), &settings(|settings| settings.memory = memory)).unwrap();
        ["ldh", "ldb", "stw"].map(|access| cycles(&code, access)[0]).is_sorted_by(|one, other| one < other)
    };
    assert_eq!([order(Memory::Ordered), order(Memory::Relaxed)], [true, false]);
}

#[test]
fn secrets_are_cleared_and_never_spilled() {
    let secret = settings(|settings| settings.secrets = true);
    let body = ".reg key / LDW *p, key / XOR key, x, x / XOR x, n, x / ZERO key / .return x";
    let code = run(&function(body), &secret).unwrap();
    let words = code.iter().flat_map(|line| line.split(|c: char| !c.is_alphanumeric()));
    for register in words.filter(|word| word.starts_with(['A', 'B']) && !["A4", "B3"].contains(word)) {
        let last = code.iter().rfind(|line| line.split([' ', ',']).any(|word| word == register)).unwrap();
        let is_cleared = |line: &&String| line.contains("zero") && line.ends_with(register);
        let cleared = code.iter().rfind(is_cleared).unwrap_or_else(|| panic!("{register} in {code:#?}"));
        assert!(cycles(&code, cleared).last() >= cycles(&code, last).last(), "{register} in {code:#?}");
    }
    assert!(!run(&function(&body.replace("ZERO key", "")), &secret).unwrap().concat().contains("zero"));

    let each = |line| repeated(12, line);
    let crowded =
        function(&[each(".reg v:i: / LDW *p++, v:i:"), ".call g()".into(), each("STW v:i:, *p++")].join(" / "));
    assert!(run(&crowded, &quick()).is_ok());
    assert!(run(&crowded, &secret).unwrap_err().help.unwrap().contains("--secrets"));
}

/// Fails unless `body` is scheduled without a spill in every mode.
fn needs_no_spill(body: &str) {
    for pressure in [Pressure::Best, Pressure::None, Pressure::Weighted, Pressure::Model] {
        let settings = settings(|settings| (settings.secrets, settings.options.pressure) = (true, pressure));
        assert_eq!(run(&function(body), &settings).err(), None, "{pressure:?}");
    }
}

/// `line` once for each `i` below `count`.
fn repeated(count: u32, line: &str) -> String {
    format!(".eval 0, i / .loop {count} / {line} / .eval i + 1, i / .endloop")
}

#[test]
fn predicates_that_find_no_predicate_register_wait_in_others() {
    let [loads, tests, stores] = [".reg v:i: / LDW *p++, v:i:", "[v:i:] STW x, *p++", "STW v:i:, *p++"];
    let [loads, tests, stores] = [loads, tests, stores].map(|line| repeated(12, line));
    needs_no_spill(&format!("{loads} / again: / {tests} / SUB n, 1, n / [n] B again / {stores}"));
}

#[test]
fn what_lives_across_blocks_can_fill_both_sides() {
    let [loads, sums, stores] = [".reg v:i: / LDW *p++, v:i:", "ADD v:i:, 1, v:i:", "STW v:i:, *p++"];
    let [loads, sums, stores] = [loads, sums, stores].map(|line| repeated(52, line));
    needs_no_spill(&format!("{loads} / [x] B past / {sums} / past: / {stores}"));
}

#[test]
fn the_sides_of_the_source_are_a_start_and_never_binding() {
    // Four rows of sums and differences, which are best given to each side in turn.
    let length = |declaration: fn(usize) -> &'static str, unit: fn(usize) -> &'static str| {
        let row = |i: usize| {
            let (reg, unit) = (declaration(i), unit(i));
            let step =
                format!("ADD {unit} a{i}, b{i}, c{i} / SUB {unit} a{i}, b{i}, b{i} / XOR {unit} c{i}, b{i}, a{i}");
            let loads = format!("{reg} a{i}, b{i}, c{i} / LDW *p[{i}], a{i} / LDW *x[{i}], b{i}");
            format!("{loads} / {} / STW a{i}, *n[{i}]", [&*step; 12].join(" / "))
        };
        let source = function(&format!(".no_mdep / {}", (0..4).map(row).collect::<Vec<_>>().join(" / ")));
        let code = run(&source, &settings(|settings| settings.options.pressure = Pressure::None)).unwrap();
        cycles(&code, "stw").into_iter().max().unwrap()
    };
    let plain = length(|_| ".reg", |_| "");
    assert!(length(|i| [".rega", ".regb"][i % 2], |_| "") < plain);
    assert!(length(|_| ".reg", |i| [".1", ".L2"][i % 2]) < plain);
    assert!(length(|_| ".rega", |_| ".L1") <= plain);
}

#[test]
fn a_declared_branch_or_call_is_one() {
    let machine = extension(
        r#"insn unless_same[s] = bne "{unit} {a: R[s]}, {b: R[s]}, {to: expr}" { branch to when a != b; }
           insn leap[s] = goto "{unit} {to: expr}" { branch to; }
           insn trap[2] = scall "{unit} {to: expr}" { call to; }"#,
        "time unless_same, leap { use S[s] + Target;  delay 5; }  time trap { use S[s] + Target; }",
    );
    let body = "BNE x, n, other / STW x, *p / GOTO done / other: STH n, *p / done: .return x";
    let code = attempt(&machine, &function(body), &quick()).unwrap();
    assert!(find(&code, "bne").ends_with(", .L0_other") && find(&code, "goto").ends_with(" .L0_done"), "{code:#?}");
    assert!(cycles(&code, "stw")[0] > cycles(&code, "bne")[0] + 5, "{code:#?}");
    assert!(position(&code, "_other:") < position(&code, "sth"), "{code:#?}");

    let call = attempt(&machine, &format!(" .ref g\n{}", function("SCALL g")), &quick()).unwrap_err();
    assert!(call.help.unwrap().contains(".call"));
}

#[test]
fn only_gets_a_note_since_every_procedure_has_to_be_scheduled() {
    let settings = settings(|settings| settings.only = vec!["f".into()]);
    let messages = crate::c6x::schedule_with(function(".return x").as_bytes(), &settings).1;
    assert!(matches!(&messages[..], [note] if note.text.contains("`--only` has no effect")), "{messages:?}");
}
