//! Macros, repetitions, conditionals and includes in GNU assembly.

use pipewright_targets::{Settings, Severity, named};
use pipewright_tests::{corpus, judge};

use crate::gnu::{attempt, function};

/// `source` expanded, and not scheduled. A definition makes the expansion the output even where nothing else changes.
fn expansion(core: &str, source: &str) -> String {
    let idle = "\t.text\n\t.type idle, %function\nidle:\n\tnop\n\t.size idle, .-idle\n";
    let set = |settings: &mut Settings| {
        (settings.only, settings.defines) = (vec!["idle".into()], vec![("GIVEN".into(), "2".into())])
    };
    let output = attempt(named(core).unwrap(), &format!("{source}{idle}"), set).unwrap();
    assert!(
        output.messages.iter().all(|own| own.severity == Severity::Note || own.text.contains("`idle`")),
        "{:?}",
        output.messages
    );
    String::from_utf8(output.text).unwrap().split(idle).next().unwrap().to_owned()
}

#[test]
#[ignore = "needs binutils for ARM and AArch64"]
fn a_file_and_its_expansion_give_the_same_object() {
    let kernels = |core| corpus::files(&format!("hand/{core}"), "s").into_iter().map(move |path| (core, path));
    for (core, path) in
        kernels("cortex-a55").chain(kernels("cortex-m7")).chain([("cortex-a8", corpus::path("arm/macros.s"))])
    {
        let (architecture, head) = if core == "cortex-a55" { ("aarch64", "") } else { ("arm", ".fpu neon\n") };
        let source = head.to_owned() + &std::fs::read_to_string(&path).unwrap();
        let expanded = expansion(core, &source);
        assert!(!expanded.contains(".macro") && !expanded.contains(".irp"), "{expanded}");
        let [old, new] = [&source, &expanded]
            .map(|text| judge::object(architecture, text.as_bytes()).unwrap_or_else(|cause| panic!("{cause}\n{text}")));
        assert_eq!(old, new, "{}", path.display());
    }
}

#[test]
fn definitions_decide_conditions_and_are_written_down() {
    let text = expansion("cortex-a55", ".if GIVEN == 2\n\t.word 1\n.else\n\t.word 2\n.endif\n");
    assert_eq!(text, "\t.set\tGIVEN, 2\n\t.word 1\n");
}

#[test]
fn a_message_names_the_line_of_the_macro_and_that_of_its_call() {
    let source = format!(".macro odd\n\tfrobnicate x0\n.endm\n{}", function("\tnop\n\todd\n\tret\n"));
    let messages = attempt(named("cortex-a55").unwrap(), &source, |_| {}).unwrap().messages;
    assert!(messages[0].line == Some(2) && messages[0].text.contains("call of `odd` on line 8"), "{messages:?}");
}

#[test]
fn an_included_file_is_found_in_a_folder_and_named_in_messages() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("common.inc");
    std::fs::write(&path, "\u{feff}\r\n.MACRO Odd\r\n\tfrobnicate x0\r\n.ENDM\r\n").unwrap();
    let source = format!(".include \"common.inc\"\n{}", function("\tnop\n\tnop\n\todd\n\tret\n"));
    let output = attempt(named("cortex-a55").unwrap(), &source, |settings| {
        settings.include_folders = vec![folder.path().into()]
    })
    .unwrap();
    assert_eq!(
        (&output.included, &output.messages[0].file, output.messages[0].line),
        (&vec![path.clone()], &Some(path), Some(3))
    );
}

#[test]
fn what_cannot_be_expanded_is_written_as_it_came() {
    let cases = [
        (".macro m\n\tm\n.endm\n", "\tm\n", "nest more than 100 deep"),
        ("", ".rept 1 << 40\n.endr\n\tnop\n", "more than 64 MiB"),
        ("", ".if UNKNOWN\n\tnop\n.endif\n", "`UNKNOWN` is not known"),
        (".macro m a:req\n.endm\n", "\tm\n", "no value for `a`"),
        (".include \"nowhere.inc\"\n", "\tnop\n", "no such file"),
    ];
    for (head, body, cause) in cases {
        let source = format!("{head}{}", function(&format!("{body}\tret\n")));
        let output = attempt(named("cortex-a55").unwrap(), &source, |_| {}).unwrap();
        assert!(output.messages[0].text.contains(cause) && output.text == source.as_bytes(), "{:?}", output.messages);
    }
}
