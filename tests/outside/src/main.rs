//! Schedules a block and a loop for a core that is described next door.

use pipewright::code::{Function, Inst, Space, Value};
use pipewright::{Error, Formula, Options, Target};

pipewright::machine!("toy.mdl");
use toy::{Class, RegClass};

fn load(to: Value, base: Value, offset: i64) -> Inst {
    Inst::new(Class::Load).write(to).read(base).loads(Formula::operand(1).plus(offset), 4, Space::Any)
}

fn step(value: Value, by: i64) -> Inst {
    Inst::new(Class::Add).write(value).read(value).computes(0, Formula::operand(1).plus(by))
}

/// `p[0] × p[0] + p[1] × p[1]`.
fn norm() -> Function<'static> {
    let mut function = Function::new(Toy::machine());
    let p = function.input(RegClass::R);
    let [x, y, sum] = [(); 3].map(|()| function.value(RegClass::R));
    for (value, offset) in [(x, 0), (y, 4)] {
        function.push(load(value, p, offset));
        function.push(Inst::new(Class::Multiply).write(value).read(value).read(value));
    }
    function.push(Inst::new(Class::Add).write(sum).read(x).read(y));
    function.output(sum);
    function
}

/// `do sum += *p × *p, p++ while (--n)`.
fn energy() -> Function<'static> {
    let mut function = Function::new(Toy::machine());
    let [p, n, sum] = [(); 3].map(|()| function.input(RegClass::R));
    let x = function.value(RegClass::R);
    let body = function.block();
    function.push(load(x, p, 0));
    function.push(step(p, 4));
    function.push(Inst::new(Class::Multiply).write(x).read(x).read(x));
    function.push(Inst::new(Class::Add).write(sum).read(sum).read(x));
    function.push(step(n, -1));
    function.push(Inst::new(Class::Jump).branches(body).when(n));
    function.block();
    function.output(sum);
    function
}

fn main() -> Result<(), Error> {
    let block = pipewright::schedule(&norm(), &Options::default())?;
    println!("{}the block takes {} cycles\n", block.function, block.blocks[0].cycles);

    let pipelined = pipewright::schedule(&energy(), &Options::default())?;
    print!("{}", pipelined.function);
    match &pipelined.loops[0].outcome {
        Ok(overlap) => println!("the loop starts an iteration every {} cycles", overlap.interval / overlap.iterations),
        Err(refusal) => println!("the loop stays plain: {refusal}"),
    }
    Ok(())
}
