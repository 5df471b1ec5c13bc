//! `machine!`: its tables are those of the compiler, its enums name them, and its errors point into the description.

use std::fs;
use std::path::Path;

use pipewright::{ClassId, Machine, PortId, RegClassId, Target, UnitId};
use pipewright_mdl::compile;
use pipewright_tests::corpus;

use crate::outside::rustc;

pipewright::machine!("../corpus/machines/everything.mdl");

fn assert_same(expanded: &Machine, compiled: &Machine) {
    assert!(format!("{expanded:?}") == format!("{compiled:?}"), "the tables of {} differ", compiled.name);
}

#[test]
fn static_tables_equal_those_compiled_at_run_time() {
    let compiled = compile::file(corpus::path("machines/everything.mdl")).machines;
    assert_same(Wide::machine(), &compiled[0]);
    assert_same(Match::machine(), &compiled[1]);
}

#[test]
fn shipped_targets_equal_their_descriptions() {
    for machine in pipewright_targets::machines() {
        assert_same(machine, &compile::shipped(&machine.name).into_machine().unwrap());
        assert!(std::ptr::eq(pipewright_targets::named(&machine.name.to_uppercase()).unwrap(), machine));
    }
    assert!(pipewright_targets::named("armv7").is_none());
}

#[test]
fn enums_name_the_entries_of_the_tables() {
    let machine = Wide::machine();
    assert_eq!(machine[UnitId::from(wide::Unit::S2)].name, "S2");
    assert_eq!(machine[RegClassId::from(wide::RegClass::Pair1)].name, "Pair1");
    assert_eq!(Some(wide::Port::Base.id()), machine.port_named("base"));
    assert_eq!([wide::Port::Default, wide::Port::Guard].map(PortId::from), [PortId::DEFAULT, PortId::GUARD]);
}

#[test]
fn keywords_and_clashing_names_stay_apart() {
    use match_::{Class, Port, Unit};

    let machine = Match::machine();
    let units = [Unit::Self_, Unit::Self_2, Unit::FpMul, Unit::FpMul_2, Unit::U8];
    assert_eq!(units.map(|unit| &*machine[unit.id()].name), ["self", "Self", "fp_mul", "fpMul", "u8"]);
    assert_eq!(machine[ClassId::from(Class::Type)].name, "type");
    assert_eq!(machine[Class::Option.id()].timing(Port::Fn.id()).read, 1);
}

#[test]
fn an_expansion_needs_nothing_from_its_surroundings() {
    #[no_implicit_prelude]
    mod bare {
        ::pipewright::machine!(text = "cpu core { unit alu;  class add { use alu; } }");
    }
    pipewright::machine!(text = "cpu local { unit alu;  class add { use alu; } }");

    assert_eq!(bare::Core::machine()[bare::core_::Class::Add.id()].name, "add");
    assert_eq!(Local::machine()[local::Unit::Alu.id()].name, "alu");
}

#[test]
fn a_mistake_is_a_compile_error() {
    let (folder, scratch) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/ui"), tempfile::tempdir().unwrap());
    let mut sources: Vec<_> = fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    sources.retain(|path| path.extension().is_some_and(|extension| extension == "rs"));
    assert!(!sources.is_empty());
    for source in sources {
        let name = source.file_stem().unwrap().to_str().unwrap();
        let mut rustc = rustc(&source, scratch.path());
        let output = rustc.args(["--emit=metadata", "--color=never"]).output().unwrap();
        let said = String::from_utf8(output.stderr).unwrap().replace(&format!("{}/", folder.display()), "");
        assert!(!output.status.success(), "{name} compiles");
        let said = said.split("error: aborting due to").next().unwrap();
        insta::with_settings!({ snapshot_path => &folder, prepend_module_to_snapshot => false, omit_expression => true }, {
            insta::assert_snapshot!(name, said);
        });
    }
}

#[test]
fn a_private_unit_has_no_variant_and_keeps_its_index() {
    pipewright::machine!(text = "cpu gap { unit a;  private unit b;  unit c;  class all { use a + b + c; } }");
    let names = [gap::Unit::A, gap::Unit::C].map(|unit| match unit {
        gap::Unit::A | gap::Unit::C => &*<Gap as pipewright::Target>::machine()[unit.id()].name,
    });
    assert_eq!(names, ["a", "c"]);
}
