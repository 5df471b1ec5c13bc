//! A random function as a file, so that a case which once failed stays the same when the generator changes.
//!
//! Each line is JSON: first the function's own fields, then each block, followed by its instructions. Only what
//! [`function`](super::function) makes is kept.

use std::fmt::Debug;

use pipewright::code::{Flow, Function, Guard, Inst, Operand, Part, Role, Space, Test, Value, Variant};
use pipewright::{Formula, Machine, Operator, PortId, RegClassId, RegUnit, Step};
use serde_json::{Value as Json, json};

const ROLES: [Role; 6] = [Role::Read, Role::Guard, Role::Write, Role::Merge, Role::Modify, Role::Clobber];
const OPERATORS: [Operator; 2] = [Operator::Add, Operator::Subtract];

/// The text of `function`, and of the `mode` in which it is to be scheduled.
pub fn write(function: &Function<'_>, mode: u64) -> String {
    let machine = function.machine;
    let value =
        |value: Value| json!([machine[function[value].class].name, function[value].register.map(RegUnit::index)]);
    let indices = |values: &[Value]| values.iter().map(|value| value.index()).collect::<Json>();
    let values: Json = function.values.indices().map(value).collect();
    let (inputs, outputs) = (indices(&function.inputs), indices(&function.outputs));
    let mut lines = vec![json!({ "mode": mode, "values": values, "inputs": inputs, "outputs": outputs })];
    for block in function.layout().map(|block| &function[block]) {
        lines.push(json!({ "block_of_least_trips": block.trips.min }));
        lines.extend(block.insts.iter().map(|inst| write_inst(machine, inst)));
    }
    lines.iter().map(|line| format!("{line}\n")).collect()
}

fn write_inst(machine: &Machine, inst: &Inst) -> Json {
    let constraint = |port: PortId, class: Option<RegClassId>| {
        json!([machine.ports.get(port.index()).map_or("", |name| name), class.map(|class| &machine[class].name)])
    };
    let operand = |&Operand { part, role, port, class, is_early, .. }: &Operand| {
        json!([format!("{role:?}"), part.value.index(), part.lane, part.lanes, constraint(port, class), is_early])
    };
    let variant = |variant: &Variant| {
        let operands: Json = variant.operands.iter().map(|&(port, class)| constraint(port, class)).collect();
        json!([machine[variant.class].name, operands])
    };
    let mut line =
        json!({ "class": machine[inst.class].name, "operands": Json::from_iter(inst.operands.iter().map(operand)) });
    for (position, formula) in &inst.results {
        line["result"] = json!([position, write_formula(formula)]);
    }
    if let Some(Guard { test, negated }) = inst.guard {
        line["guard"] = json!([if let Test::Code(code) = test { Some(code) } else { None }, negated]);
    }
    if let Some(access) = &inst.memory {
        let object = if let Space::Object(object) = access.space { Some(object) } else { None };
        let kind = if access.is_store { "stores" } else { "loads" };
        line[kind] = json!([access.address.as_ref().map(write_formula), access.bytes, object]);
    }
    match &inst.flow {
        Flow::Branch { target, .. } => line["branches"] = target.index().into(),
        Flow::Call(destroyed) => line["calls"] = destroyed.iter().map(RegUnit::index).collect(),
        _ => {}
    }
    if inst.variants.is_some() {
        line["variants"] = inst.variants().iter().map(variant).collect();
    }
    line
}

fn write_formula(formula: &Formula) -> Json {
    let step = |step: &Step| match step {
        Step::Operand(position) => json!([position]),
        Step::Constant(number) => json!(number),
        Step::Apply(operator) => json!(format!("{operator:?}")),
    };
    formula.steps.iter().map(step).collect()
}

/// The function and the mode that [`write`](fn@write) gave `text` for. It panics at any other text.
pub fn read<'m>(machine: &'m Machine, text: &str) -> (Function<'m>, u64) {
    let lines: Vec<Json> = text.lines().map(|line| serde_json::from_str(line).expect("JSON")).collect();
    let (head, mut function) = (&lines[0], Function::new(machine));
    for info in items(&head["values"]) {
        let value = function.value(machine.registers.class_named(word(&info[0])).expect("a register class"));
        function[value].register = info[1].is_number().then(|| RegUnit(number(&info[1])));
    }
    let values = |key: &str| items(&head[key]).map(|index| Value::new(number(index))).collect();
    (function.inputs, function.outputs) = (values("inputs"), values("outputs"));
    for line in &lines[2..] {
        if let Some(trips) = line.get("block_of_least_trips") {
            let block = function.block();
            function[block].trips.min = number(trips);
        } else {
            function.push(read_inst(machine, line));
        }
    }
    (function, number(&head["mode"]))
}

fn read_inst(machine: &Machine, line: &Json) -> Inst {
    let class = |name: &Json| machine.class_named(word(name)).expect("a class");
    let constraint = |pair: &Json| {
        let class = pair[1].as_str().map(|name| machine.registers.class_named(name).expect("a register class"));
        (machine.port_named(word(&pair[0])).expect("an operand's name"), class)
    };
    let mut inst = Inst::new(class(&line["class"]));
    for fields in items(&line["operands"]) {
        let part = Part { value: Value::new(number(&fields[1])), lane: number(&fields[2]), lanes: number(&fields[3]) };
        let mut operand = Operand::new(part, named(&ROLES, &fields[0]));
        ((operand.port, operand.class), operand.is_early) = (constraint(&fields[4]), fields[5] == true);
        inst.operands.push(operand);
    }
    inst.results.extend(line.get("result").map(|result| (number(&result[0]), read_formula(&result[1]))));
    inst.guard = line.get("guard").map(|guard| {
        let test = if guard[0].is_null() { Test::NonZero } else { Test::Code(number(&guard[0])) };
        Guard { test, negated: guard[1] == true }
    });
    for (kind, access) in [("loads", Inst::loads as fn(_, _, _, _) -> _), ("stores", Inst::stores)] {
        if let Some(fields) = line.get(kind) {
            let space = if fields[2].is_null() { Space::Any } else { Space::Object(number(&fields[2])) };
            inst = access(inst, read_formula(&fields[0]), number(&fields[1]), space);
        }
    }
    if let Some(target) = line.get("branches") {
        inst = inst.branches(number::<usize>(target).into());
    }
    if let Some(units) = line.get("calls") {
        inst.flow = Flow::Call(Box::new(items(units).map(|unit| RegUnit(number(unit))).collect()));
    }
    let variant = |variant: &Json| Variant::new(class(&variant[0]), items(&variant[1]).map(constraint));
    inst.variants = line.get("variants").map(|variants| items(variants).map(variant).collect());
    inst
}

fn read_formula(steps: &Json) -> Formula {
    let step = |step: &Json| match step {
        Json::Array(position) => Step::Operand(number(&position[0])),
        Json::Number(_) => Step::Constant(number(step)),
        _ => Step::Apply(named(&OPERATORS, step)),
    };
    Formula { steps: items(steps).map(step).collect() }
}

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().expect("a list").iter()
}

fn word(text: &Json) -> &str {
    text.as_str().expect("a word")
}

fn number<N: TryFrom<i64>>(number: &Json) -> N {
    number.as_i64().and_then(|number| number.try_into().ok()).expect("a number in range")
}

fn named<T: Copy + Debug>(all: &[T], name: &Json) -> T {
    *all.iter().find(|one| format!("{one:?}") == word(name)).expect("a known word")
}
