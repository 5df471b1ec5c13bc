//! A whole back end: a small IR with a loop, a call and more values than registers, to AArch64 assembly.
//!
//! ```sh
//! cargo run --example aarch64 > sum.s
//! aarch64-linux-gnu-gcc -static sum.s -o sum && qemu-aarch64 ./sum
//! ```

use std::collections::HashMap;

use pipewright::code::{BlockId, Function, Value};
use pipewright::{Error, Options, Schedule, Target};
use pipewright_targets::CortexA55;
use pipewright_targets::cortex_a55::RegClass::X;

/// A variable of the IR. It may be assigned more than once.
type Var = u32;

enum Op {
    Constant(Var, u16),
    Step(Var, Var, i16),
    Add(Var, Var, Var),
    Multiply(Var, Var, Var),
    Label(u32),
    JumpUnlessZero(Var, u32),
    /// Calls `printf` with the format `"%ld\n"`.
    Print(Var),
    Return(Var),
}

/// Prints 40 sums of `n × k` for `n` from 100 down to 1, added up. The sums do not fit in the registers.
fn program() -> Vec<Op> {
    let (n, factor, product, sums) = (0, 1, 2, 10..50);
    let mut ops = vec![Op::Constant(n, 100)];
    ops.extend(sums.clone().map(|sum| Op::Constant(sum, 0)));
    ops.push(Op::Label(1));
    for (sum, k) in sums.clone().zip(1..) {
        ops.extend([Op::Constant(factor, k), Op::Multiply(product, n, factor), Op::Add(sum, sum, product)]);
    }
    ops.extend([Op::Step(n, n, -1), Op::JumpUnlessZero(n, 1), Op::Print(sums.start)]);
    ops.extend(sums.clone().skip(1).map(|sum| Op::Add(sums.start, sums.start, sum)));
    ops.extend([Op::Print(sums.start), Op::Return(n)]);
    ops
}

struct Selector {
    function: Function<'static>,
    values: HashMap<Var, Value>,
    blocks: HashMap<u32, BlockId>,
}

impl Selector {
    fn values<const N: usize>(&mut self, vars: [Var; N]) -> [Value; N] {
        vars.map(|var| *self.values.entry(var).or_insert_with(|| self.function.value(X)))
    }

    fn block(&mut self, label: u32) -> BlockId {
        *self.blocks.entry(label).or_insert_with(|| self.function.later_block())
    }

    fn emit<const N: usize>(&mut self, text: &str, vars: [Var; N]) -> Result<(), Error> {
        let values = self.values(vars);
        self.function.emit(text, &values).map(drop)
    }

    fn select(&mut self, op: &Op) -> Result<(), Error> {
        match *op {
            Op::Constant(to, number) => self.emit(&format!("mov {{0}}, #{number}"), [to])?,
            Op::Step(to, from, number) => self.emit(&format!("add {{0}}, {{1}}, #{number}"), [to, from])?,
            Op::Add(to, left, right) => self.emit("add {0}, {1}, {2}", [to, left, right])?,
            Op::Multiply(to, left, right) => self.emit("mul {0}, {1}, {2}", [to, left, right])?,
            Op::Label(label) => {
                let block = self.block(label);
                self.function.start(block);
            }
            Op::JumpUnlessZero(tested, label) => {
                let (values, target) = (self.values([tested]), self.block(label));
                self.function.emit_branch("cbnz {0}, {to}", &values, target)?;
                self.function.block();
            }
            Op::Print(var) => {
                let ([number], format) = (self.values([var]), self.function.emit_value(X, "adr {0}, format", &[])?);
                self.function.emit_call("bl printf", &[], &[("x0", format), ("x1", number)], &[])?;
            }
            Op::Return(var) => {
                let [result] = self.values([var]);
                self.function.emit_return(&[("x0", result)])?;
            }
        }
        Ok(())
    }
}

fn compile(ops: &[Op]) -> Result<Schedule<'static>, Error> {
    let function = Function::new(CortexA55::machine());
    let mut selector = Selector { function, values: HashMap::new(), blocks: HashMap::new() };
    ops.iter().try_for_each(|op| selector.select(op))?;
    pipewright::schedule(&selector.function, &Options::default())
}

fn file(schedule: &Schedule<'_>) -> Result<String, Error> {
    let code = schedule.function.assembly(".Lmain_")?;
    Ok(format!("\t.global main\nmain:\n{code}format:\n\t.asciz \"%ld\\n\"\n"))
}

fn main() -> Result<(), Error> {
    print!("{}", file(&compile(&program())?)?);
    Ok(())
}

#[test]
#[ignore = "needs aarch64-linux-gnu-gcc and qemu-aarch64"]
fn it_spills_and_runs() {
    let schedule = compile(&program()).unwrap();
    assert!(schedule.frame.spill_bytes > 0 && schedule.refused.is_empty());
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("sum.s"), file(&schedule).unwrap()).unwrap();
    let script = "aarch64-linux-gnu-gcc -static sum.s -o sum && qemu-aarch64 ./sum";
    let output = std::process::Command::new("sh").args(["-c", script]).current_dir(&folder).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    assert_eq!(String::from_utf8_lossy(&output.stdout), format!("5050\n{}\n", 5050 * 820));
}
