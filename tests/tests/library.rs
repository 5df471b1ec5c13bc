//! The shipped targets from Rust: functions built from text, scheduled with no `Lowering`, and printed.

use pipewright::code::{Function, Origin, Reason, Space, Value};
use pipewright::{Error, Machine, Options, Schedule, Target, schedule};
use pipewright_targets::{C674x, CortexA8, CortexA55, Settings, c674x, cortex_a8, cortex_a55, machines, named};

fn quick() -> Options {
    Options::default().with_effort(0)
}

/// How an instruction set spells what [`crowded`] needs.
struct Words {
    class: &'static str,
    argument: &'static str,
    load: fn(usize) -> String,
    call: &'static str,
}

const ARM: Words =
    Words { class: "R", argument: "r0", load: |at| format!("ldr {{0}}, [{{1}}, #{at}]"), call: "bl other" };
const RISC_V: Words =
    Words { class: "X", argument: "a0", load: |at| format!("lw {{0}}, {at}({{1}})"), call: "call other" };

/// Loads 40 words, makes a call, and returns their sum.
fn crowded<'m>(machine: &'m Machine, words: &Words) -> Result<Function<'m>, Error> {
    let (mut function, class) = (Function::new(machine), machine.registers.class_named(words.class).unwrap());
    let pointer = function.argument(class, words.argument)?;
    let load = |index: usize| function.emit_value(class, &(words.load)(4 * index), &[pointer]);
    let loaded: Vec<Value> = (0..40).map(load).collect::<Result<_, _>>()?;
    function.emit_call(words.call, &[], &[(words.argument, pointer)], &[])?;
    let sum =
        loaded.iter().try_fold(pointer, |sum, &word| function.emit_value(class, "add {0}, {1}, {2}", &[sum, word]))?;
    function.emit_return(&[(words.argument, sum)])?;
    Ok(function)
}

fn count(schedule: &Schedule<'_>, reason: Reason) -> usize {
    schedule.edits().filter(|edit| edit.inst.origin == Origin::Added(reason)).count()
}

#[test]
fn the_dot_product_on_the_c674x_has_an_interval_of_one() -> Result<(), Error> {
    use c674x::RegClass::{Pred, R};
    let mut function = Function::new(C674x::machine());
    let [a, b, n] = [R, R, Pred].map(|class| function.input(class));
    let sum = function.emit_value(R, "mvk 0, {0}", &[])?;
    let body = function.block();
    let x = function.emit_value(R, "ldh *{1}++[1], {0}", &[a])?;
    let y = function.emit_value(R, "ldh *{1}++[1], {0}", &[b])?;
    let product = function.emit_value(R, "mpy {1}, {2}, {0}", &[x, y])?;
    function.emit("add {0}, {1}, {0}", &[sum, product])?;
    function.emit("add -1, {0}, {0}", &[n])?;
    function.emit_branch("[{0}] b {to}", &[n], body)?;
    function.block();
    function.output(sum);

    let schedule = pipewright_targets::schedule_function(&function, &quick())?;
    assert_eq!(schedule.loops[0].outcome.as_ref().map(|overlap| overlap.interval), Ok(1));
    assert!(schedule.function.assembly("L")?.contains("sploop"));
    Ok(())
}

#[test]
fn a_convention_and_idioms_give_spills_and_a_frame() -> Result<(), Error> {
    let own = pipewright::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../targets/examples/rv32im.mdl")).unwrap();
    let [a8, m7, u74] = ["cortex-a8", "cortex-m7", "sifive-u74"].map(|name| named(name).unwrap());
    for (machine, words) in [(a8, ARM), (m7, ARM), (u74, RISC_V), (&own, RISC_V)] {
        for options in [quick(), Options::jit().with_check(true)] {
            let schedule = schedule(&crowded(machine, &words)?, &options)?;
            let [spills, reloads] = [Reason::Spill, Reason::Reload].map(|reason| count(&schedule, reason));
            assert!(schedule.refused.is_empty() && spills >= 20 && reloads >= spills, "{}", machine.name);
            // The text front end reads the result as a function that keeps the convention.
            let text = crate::gnu::function(&schedule.function.assembly(".L")?);
            let again = pipewright_targets::schedule(machine, text.as_bytes(), &Settings::default());
            assert_eq!(again.map(|output| output.messages), Ok(Vec::new()), "{text}");
        }
    }
    Ok(())
}

#[test]
fn placements_and_edits_are_the_whole_result() -> Result<(), Error> {
    let schedule = schedule(&crowded(CortexA8::machine(), &ARM)?, &Options::jit())?;
    let mut positions: Vec<usize> = schedule.placements().chain(schedule.edits()).map(|own| own.position).collect();
    positions.sort_unstable();
    assert!(positions.into_iter().eq(0..schedule.function.insts().count()));
    assert!(schedule.placements().all(|own| own.registers.len() == own.inst.operands.len()));
    assert!(schedule.placements().count() >= 82 && schedule.blocks.is_empty());
    Ok(())
}

#[test]
fn a_loop_is_pipelined_with_no_lowering() -> Result<(), Error> {
    use cortex_a55::RegClass::X;
    let mut function = Function::new(CortexA55::machine());
    let [to, from, n] = ["x0", "x1", "x2"].map(|name| function.argument(X, name).unwrap());
    let (body, word) = (function.block(), function.value(X));
    let load = function.inst("ldr {0:w}, [{1}], #4", &[word, from])?;
    function.push(load.within(Space::Object(0)));
    function.emit("mul {0:w}, {0:w}, {0:w}", &[word])?;
    let store = function.inst("str {0:w}, [{1}], #4", &[word, to])?;
    function.push(store.within(Space::Object(1)));
    function.emit("subs {0}, {0}, #1", &[n])?;
    function.emit_branch("b.ne {to}", &[], body)?;
    function.block();
    function.emit_return(&[])?;

    let schedule = schedule(&function, &Options::default().with_effort(10))?;
    assert!(schedule.refused.is_empty() && schedule.loops[0].outcome.is_ok(), "{:?}", schedule.loops);
    assert!(schedule.function.assembly(".L")?.matches("mul").count() > 1);
    Ok(())
}

#[test]
fn text_that_is_no_instruction_is_refused_with_its_cause() {
    let mut function = Function::new(CortexA8::machine());
    let value = function.input(cortex_a8::RegClass::R);
    for text in ["", "frob {0}", "add {0}, {1}, {0}", "add {0", "vadd.f32 {0}, {0}, {0}", "bl other", "b there", "[{0}"]
    {
        let error = function.inst(text, &[value]).unwrap_err();
        assert!(matches!(error, Error::Assembly { .. }) && error.to_string().contains(text), "{error}");
    }
    assert!(function.emit_branch("[{0}] bne {to}", &[value], Function::ENTRY).is_err());
    assert!(function.emit_call("add {0}, {0}, {0}", &[value], &[], &[]).is_err());
    assert!(function.argument(cortex_a8::RegClass::R, "x0").is_err());
}

#[test]
fn a_description_that_is_loaded_reports_its_mistake() {
    let error = pipewright::load_text("toy.mdl", "cpu toy {\n    class add { use alu; }\n}").unwrap_err().to_string();
    assert!(error.contains("toy.mdl:2") && error.contains("alu"), "{error}");
    assert!(pipewright::load("no such file.mdl").is_err());
}

#[test]
fn every_shipped_core_is_listed() {
    let names = ["c64x+", "c674x", "cortex-a53", "cortex-a55", "cortex-a8", "cortex-a9", "cortex-m7", "sifive-u74"];
    let mut listed: Vec<&str> = machines().map(|machine| &*machine.name).collect();
    listed.sort_unstable();
    assert_eq!(listed, names);
}

#[test]
fn a_tail_call_goes_through_a_register_that_the_frame_leaves_alone() -> Result<(), Error> {
    let through = |register: &str| {
        let mut function = Function::new(CortexA55::machine());
        let target = function.argument(cortex_a55::RegClass::X, "x0")?;
        function.emit_call("bl other", &[], &[], &[])?;
        assert!(function.inst("br {0}", &[target]).is_err());
        function.emit(&format!("mov {register}, {{0}}"), &[target])?;
        function.emit(&format!("br {register}"), &[])?;
        schedule(&function, &Options::jit())?.function.assembly(".L")
    };
    assert!(through("x16")?.ends_with("br\tx16\n") || through("x16")?.ends_with("br x16\n"), "{}", through("x16")?);
    assert!(through("x19").is_err());
    Ok(())
}

#[test]
fn a_limit_in_a_named_register_may_move() -> Result<(), Error> {
    let mut function = Function::new(CortexA55::machine());
    let pointer = function.argument(cortex_a55::RegClass::X, "x0")?;
    let body = function.block();
    function.emit("str wzr, [{0}], #4", &[pointer])?;
    function.emit("sub x9, x9, #4", &[])?;
    function.emit("cmp {0}, x9", &[pointer])?;
    function.emit_branch("b.ne {to}", &[], body)?;
    function.block();
    function.emit_return(&[])?;
    assert_eq!(schedule(&function, &quick())?.refused, []);
    Ok(())
}
