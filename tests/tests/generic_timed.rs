//! The generic dialect where timing is part of the meaning: a simulator runs what it writes for a toy VLIW.

use std::collections::BTreeMap;

use fastrand::Rng;
use pipewright::Machine;
use pipewright_mdl::compile;
use pipewright_targets::{Message, Settings, Severity};

const VLIW: &str = include_str!("../../targets/examples/vliw.mdl");
const BRACES: &str = r#"assembly packet_start "\{", packet_end "\}";"#;

/// The example with `settings` in place of its own.
fn core(settings: &str) -> Machine {
    compile::text("vliw.mdl", &VLIW.replace("exposed;\n    issue 4;", settings)).into_machine().unwrap()
}

fn schedule(machine: &Machine, source: &str) -> Result<String, Vec<Message>> {
    let mut settings = Settings::default();
    settings.options.effort = 0;
    let output = pipewright_targets::schedule(machine, source.as_bytes(), &settings)?;
    assert!(output.messages.iter().all(|message| message.severity != Severity::Internal), "{:?}", output.messages);
    Ok(String::from_utf8(output.text).unwrap())
}

/// The output without its first line, which says that it is scheduled.
fn body(machine: &Machine, source: &str) -> String {
    schedule(machine, source).unwrap().split_once('\n').unwrap().1.replace('\t', " ")
}

#[derive(Clone, Copy)]
struct Hardware {
    is_exposed: bool,
    delay_slots: usize,
}

#[derive(Debug, PartialEq)]
struct State {
    registers: [i32; 16],
    memory: BTreeMap<i32, i32>,
}

/// The packets of `text`, each a list of instructions cut into words, and the packet at each label.
fn parse(text: &str) -> (Vec<Vec<Vec<&str>>>, BTreeMap<&str, usize>) {
    let (mut packets, mut labels, mut is_open) = (Vec::<Vec<_>>::new(), BTreeMap::new(), false);
    for line in text.lines().map(str::trim).filter(|line| !line.starts_with('#')) {
        if let Some(label) = line.strip_suffix(':') {
            labels.insert(label, packets.len());
            continue;
        }
        if !is_open && !line.starts_with("||") {
            packets.push(Vec::new());
        }
        is_open = line == "{" || is_open && line != "}";
        let words: Vec<_> = line.split(|next| "|{}, \t()".contains(next)).filter(|word| !word.is_empty()).collect();
        packets.last_mut().unwrap().extend(Some(words).filter(|words| !words.is_empty()));
    }
    (packets, labels)
}

/// Runs `text` to its end. A call mixes every register, and so shows whether all were ready.
fn run(text: &str, hardware: Hardware) -> State {
    let (packets, labels) = parse(text);
    let mut state = State { registers: std::array::from_fn(|index| index as i32 * 4), memory: BTreeMap::new() };
    let (mut flights, mut transfer, mut next) = (Vec::new(), None, 0);
    for now in 0..100_000 {
        let Some(packet) = packets.get(next) else { break };
        next += 1;
        let count = |names: &[&str]| packet.iter().filter(|words| names.contains(&words[0])).count();
        assert!(packet.len() <= 4 && count(&["add", "xor"]) <= 2 && count(&["mul"]).max(count(&["ld", "st"])) <= 1);
        for words in packet {
            let number = |at: usize| words[at][1..].parse::<usize>().unwrap();
            let value = |at: usize| words[at].parse().unwrap_or_else(|_| state.registers[number(at)]);
            let address = || value(2).wrapping_add(value(3));
            let mut write = |result: i32, latency| {
                flights.push((now + if hardware.is_exposed { latency } else { 1 }, number(1), result));
            };
            match words[0] {
                "add" => write(value(2).wrapping_add(value(3)), 1),
                "xor" => write(value(2) ^ value(3), 1),
                "mul" => write(value(2).wrapping_mul(value(3)), 2),
                "ld" => write(state.memory.get(&address()).copied().unwrap_or(address() ^ 0x54), 3),
                "st" => _ = state.memory.insert(address(), value(1)),
                "bnz" if value(1) == 0 => {}
                "bnz" | "call" => {
                    let target = labels.get(words[words.len() - 1]).copied();
                    assert_eq!(transfer.replace((now + hardware.delay_slots, target)), None);
                }
                other => assert_eq!(other, "nop"),
            }
        }
        flights.extract_if(.., |flight| flight.0 == now + 1).for_each(|(_, to, result)| state.registers[to] = result);
        match transfer.take_if(|transfer| transfer.0 == now) {
            Some((_, Some(target))) => next = target,
            Some((_, None)) => state.registers[0] = state.registers.iter().fold(0, |sum, own| sum.rotate_left(2) ^ own),
            None => {}
        }
    }
    assert!(next == packets.len() && flights.is_empty() && transfer.is_none(), "it does not end cleanly:\n{text}");
    state
}

/// Loops and skipped stretches on a few registers. r6 and r7 point at the same few words, and r8 counts.
fn program(random: &mut Rng) -> String {
    let mut text = String::new();
    for label in 0..3 {
        let mut code = String::new();
        for _ in 0..random.usize(1..10) {
            let [d, a, b] = [(); 3].map(|()| random.u8(0..6));
            let (base, offset) = (random.u8(6..8), 4 * random.i8(-1..2));
            code += &match random.u8(0..16) {
                0..3 => format!("\tadd r{d}, r{a}, r{b}\n"),
                3 => format!("\tadd r{base}, r{base}, {offset}\n"),
                4..6 => format!("\txor r{d}, r{a}, r{b}\n"),
                6..8 => format!("\tmul r{d}, r{a}, r{b}\n"),
                8..11 => format!("\tld r{d}, {offset}(r{base})\n"),
                11..14 => format!("\tst r{a}, {offset}(r{base})\n"),
                14 => "\tnop\n".to_owned(),
                _ => "\tcall mix\n".to_owned(),
            };
        }
        text += &match random.u8(0..3) {
            0 => {
                format!("\txor r8, r8, r8\n\tadd r8, r8, 3\n.L{label}:\n{code}\tadd r8, r8, -1\n\tbnz r8, .L{label}\n")
            }
            1 => format!("\tbnz r{}, .L{label}\n{code}.L{label}:\n", random.u8(0..6)),
            _ => code,
        };
    }
    text
}

#[test]
fn generated_programs_compute_the_same() {
    let styles =
        ["exposed; issue 4;", &format!("exposed; issue 3; {BRACES}"), "issue 2;", &format!("issue 4; {BRACES}")];
    for settings in styles {
        let (machine, mut random) = (core(settings), Rng::with_seed(7));
        for _ in 0..40 {
            let source = program(&mut random);
            let output = schedule(&machine, &source).unwrap();
            let expected = run(&source, Hardware { is_exposed: false, delay_slots: 0 });
            let found = run(&output, Hardware { is_exposed: machine.is_exposed(), delay_slots: 2 });
            assert_eq!(found, expected, "{settings}\n{source}\n{output}");
        }
    }
}

#[test]
fn packets_nops_and_delay_slots_are_written() {
    let source = "top:\n\tld r1, 0(r2) # x\n\tadd r2, r2, 4\n\tadd r3, r3, r1\n\tadd r4, r4, -1\n\tbnz r4, top\n";
    let expected =
        "top:\n ld r1, 0(r2) # x\n|| add r4, r4, -1\n|| add r2, r2, 4\n bnz r4, top\n nop\n add r3, r3, r1\n";
    assert_eq!(body(&core("exposed;"), source), expected);
}

#[test]
fn the_description_spells_packets_nops_and_units() {
    let marks = r#"exposed; assembly packet_end ";;", nop "wait 1", header ".set noreorder";"#;
    let text = VLIW
        .replace("exposed;", marks)
        .replace("alu0, alu1,", r#"alu0 ".a", alu1 ".b","#)
        .replace("xor  \"", "xor \"{unit} ");
    let machine = compile::text("vliw.mdl", &text).into_machine().unwrap();
    let output = body(&machine, "\tmul r1, r2, r3\n\txor r4, r5, r6\n\txor .a r7, r5, r6\n");
    assert_eq!(output, " .set noreorder\n mul r1, r2, r3\n xor .a r4, r5, r6\n xor .b r7, r5, r6\n ;;\n wait 1\n ;;\n");
    assert_eq!(schedule(&machine, "\t.set\tnoreorder\n\txor r4, r5, r6\n").unwrap_err()[0].line, Some(1));
}

#[test]
fn what_cannot_be_timed_is_refused() {
    let (exposed, sum) = (core("exposed;"), "\tadd r1, r2, r3\n");
    for (source, cause) in [
        (format!("{sum}\tdiv r1, r2, r3\n"), "an exposed pipeline needs its timing"),
        (format!("{sum}\tbnz r1, .+8\n"), "cannot be scheduled"),
        (format!("{sum}||{sum}"), "scheduled already"),
        (format!("\n{}", schedule(&exposed, sum).unwrap()), "scheduled already"),
    ] {
        let errors = schedule(&exposed, &source).unwrap_err();
        assert!(errors[0].text.contains(cause) && errors[0].line == Some(2), "{errors:?}");
    }
}

#[test]
fn a_delay_slot_that_was_filled_by_hand_is_refused() {
    let machine = compile::text("vliw.mdl", &VLIW.replace("call to;", "branch to;")).into_machine().unwrap();
    let errors = schedule(&machine, "\tcall out\n\tadd r1, r2, r3\n").unwrap_err();
    assert!(errors[0].text.contains("delay slot") && errors[0].line == Some(2), "{errors:?}");
    assert_eq!(
        body(&machine, "\tcall out\n\tnop\nf:\tadd r1, r2, r3\n"),
        " call out\n nop\n nop\nf:\n add r1, r2, r3\n"
    );
}

#[test]
fn an_unknown_instruction_gets_empty_delay_slots() {
    assert_eq!(body(&core(""), "\tjmp out\n\tadd r1, r2, r3\n"), " jmp out\n nop\n nop\n add r1, r2, r3\n");
}
