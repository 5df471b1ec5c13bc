//! The examples of the reference, and the shipped descriptions.

use std::fs;

use pipewright_mdl::compile;

#[test]
fn every_example_of_the_reference_compiles_without_a_warning() {
    let page = fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/language.md")).unwrap();
    let examples: Vec<_> = page.split("```mdl").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    assert!(examples.len() >= 10);
    for example in examples {
        let compilation = compile::text("language.md", example);
        assert!(compilation.diagnostics.is_empty(), "{}", crate::printed(&compilation));
    }
}

#[test]
fn every_shipped_core_compiles_without_a_warning() {
    for name in ["cortex-a8", "cortex-a9", "cortex-a53", "cortex-a55", "cortex-m7", "sifive-u74", "c64x+", "c674x"] {
        let compilation = compile::shipped(name);
        assert!(compilation.diagnostics.is_empty(), "{}", crate::printed(&compilation));
        assert_eq!(compilation.into_machine().unwrap().name, name);
    }
}

#[test]
fn a_shipped_core_can_be_extended() {
    let machine = crate::machine(
        r#"import cortex-a8;
        cpu with-divider extends cortex-a8 {
            time divide { use pipe0*12;  latency 12; }
            time mul { write *@E4; }
            unsupported vec_*;
            expect valid "sdiv r0, r1, r2";
            expect !valid "vadd.i32 q0, q1, q2";
            expect latency "mul r0, r1, r2" -> "add r3, r0, r2" == 3;
        }"#,
    );
    assert_eq!(*machine.isa.families, ["armv7"]);
}
