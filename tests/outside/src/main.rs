//! Schedules a block and a loop for a core that is described next door.

use pipewright::code::{Function, Inst};
use pipewright::{Error, Options, Target};

pipewright::machine!("toy.mdl");
use toy::{Class, RegClass};

/// `p[0] × p[0] + p[1] × p[1]`.
fn norm() -> Function<'static> {
    let mut function = Function::new(Toy::machine());
    let p = function.input(RegClass::R);
    let squares = [0, 4].map(|offset| {
        let x = function.define(RegClass::R, Inst::new(Class::Load).loads_from(p, offset, 4));
        function.define(RegClass::R, Inst::new(Class::Multiply).reads([x, x]))
    });
    let sum = function.define(RegClass::R, Inst::new(Class::Add).reads(squares));
    function.output(sum);
    function
}

/// `do sum += *p × *p, p++ while (--n)`.
fn energy() -> Function<'static> {
    let mut function = Function::new(Toy::machine());
    let [p, n, sum] = [(); 3].map(|()| function.input(RegClass::R));
    let x = function.value(RegClass::R);
    let body = function.block();
    function.push(Inst::new(Class::Load).write(x).loads_from(p, 0, 4));
    function.push(Inst::new(Class::Add).adds(p, p, 4));
    function.push(Inst::new(Class::Multiply).write(x).read(x).read(x));
    function.push(Inst::new(Class::Add).write(sum).read(sum).read(x));
    function.push(Inst::new(Class::Add).adds(n, n, -1));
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
        Ok(overlap) => println!("cycles an iteration: {}", f64::from(overlap.interval) / f64::from(overlap.iterations)),
        Err(refusal) => println!("the loop stays plain: {refusal}"),
    }
    Ok(())
}
