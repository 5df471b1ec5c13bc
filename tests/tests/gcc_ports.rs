//! GCC's own pipeline descriptions, read in place, against what its `genautomata` makes of them.

use std::collections::BTreeMap;

use pipewright_mdl::compile;
use pipewright_mdl::gcc::Port;
use pipewright_tests::{corpus, judge};

type Row = BTreeMap<String, String>;

fn table(name: &str) -> Vec<Row> {
    let text = String::from_utf8(corpus::read(&format!("automata/{name}"))).unwrap();
    let mut lines = text.lines().map(|line| line.split('\t').map(str::to_owned));
    let header = lines.next().unwrap();
    lines.map(|cells| header.clone().zip(cells).collect()).collect()
}

/// Each port, with its name and the rows of its automata.
fn ports() -> impl Iterator<Item = (String, Port, Vec<Row>)> {
    let (ports, automata) = (table("gcc12-time.tsv"), table("gcc12.tsv"));
    assert_eq!((ports.len(), automata.len()), (25, 331));
    ports.into_iter().map(move |row| {
        let top = judge::tools().join("gcc-config").join(&row["top_md_file"]);
        let port = Port::read(&top).unwrap_or_else(|error| panic!("{error}; run tests/install-tools"));
        let own = automata.iter().filter(|automaton| automaton["port"] == row["port"]).cloned().collect();
        (row["port"].clone(), port, own)
    })
}

#[test]
#[ignore = "needs Debian's gcc-12-source"]
fn minimal_state_counts_equal_those_of_genautomata() {
    for (name, port, rows) in ports() {
        let ours: BTreeMap<_, _> = port.automata().unwrap().into_iter().map(|size| (size.name, size.states)).collect();
        let theirs = rows.iter().map(|row| (row["automaton"].clone(), row["min_states"].parse().unwrap()));
        assert_eq!(ours, theirs.collect(), "{name}");
    }
}

/// There are no recorded counts for these. That of s390 tests more alternatives than any other.
#[test]
#[ignore = "needs Debian's gcc-12-source"]
fn the_automata_of_the_other_ports_are_within_the_budget() {
    for name in ["alpha", "arc", "m68k", "pa", "s390", "sh", "sparc", "tilegx"] {
        let port = Port::read(&judge::tools().join(format!("gcc-config/{name}/{name}.md"))).unwrap();
        assert!(!port.automata().unwrap_or_else(|error| panic!("{error}")).is_empty(), "{name}");
    }
}

#[test]
#[ignore = "needs Debian's gcc-12-source"]
fn every_port_imports_whole_and_without_a_warning() {
    for (name, port, rows) in ports() {
        let compilation = compile::text(&format!("{name}.mdl"), &port.translate().text);
        let said: Vec<_> = compilation.diagnostics.iter().map(ToString::to_string).collect();
        assert!(said.is_empty(), "{}", said.join("\n\n"));
        let ours: usize = compilation.machines.iter().map(|machine| machine.units.len()).sum();
        let theirs: usize = rows.iter().map(|row| row["units"].parse::<usize>().unwrap()).sum();
        assert_eq!(ours, theirs, "the units of {name}");
    }
}
