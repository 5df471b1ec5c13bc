//! The time of [`Options::jit`] and of the list schedulers, each over that of regalloc2 on the same functions.
//!
//! Both get AArch64's general registers. regalloc2 only allocates; the preset also orders, and builds the frame. The runs
//! take turns, and each figure is the least of its runs, so that the machine's load cancels out.

use std::hint::black_box;
use std::time::{Duration, Instant};

use pipewright::code::{Function, Inst, Origin, Reason, Space, Value};
use pipewright::pressure::{Algorithm, Planner};
use pipewright::{Options, Target};
use pipewright_targets::CortexA55;
use pipewright_targets::cortex_a55::RegClass::X;
use regalloc2::{Block, Edit, InstRange, MachineEnv, Operand, PReg, PRegSet, RegClass, RegallocOptions, VReg};

const SIZES: [usize; 4] = [50, 200, 1000, 5000];
/// How many of the latest results an operand is drawn from: within the registers, and beyond them.
const WINDOWS: [usize; 2] = [12, 80];
const BLOCK: usize = 25;
/// The instructions that each timed run goes through.
const WORK: usize = 20_000;
const RUNS: usize = 15;

/// An instruction in SSA form, on numbered values. 0 and 1 are the pointers that loads and stores go through.
struct Op {
    text: String,
    result: Option<usize>,
    inputs: Vec<usize>,
}

/// A quarter are loads, a tenth each stores and products, and the rest sums. Nearly every result is read.
fn ops(size: usize, window: usize) -> Vec<Op> {
    let (mut random, mut ops, mut next) = (fastrand::Rng::with_seed(size as u64), Vec::new(), 2);
    let mut unread: Vec<usize> = Vec::new();
    while ops.len() < size {
        let (kind, offset) = (if next < 4 { 2 } else { random.usize(..20) }, 8 * random.usize(..64));
        let mut operand = || match unread.first() {
            Some(&oldest) if oldest + window / 2 < next => unread.remove(0),
            _ => next - 1 - random.usize(..window.min(next - 2)),
        };
        let (text, inputs) = match kind {
            0..2 => (format!("str {{0}}, [{{1}}, #{offset}]"), vec![operand(), 1]),
            2..7 => (format!("ldr {{0}}, [{{1}}, #{offset}]"), vec![0]),
            7..9 => ("mul {0}, {1}, {2}".to_owned(), vec![operand(), operand()]),
            _ => ("add {0}, {1}, {2}".to_owned(), vec![operand(), operand()]),
        };
        unread.retain(|value| !inputs.contains(value));
        let result = (kind >= 2).then_some(next);
        unread.extend(result);
        next += usize::from(result.is_some());
        ops.push(Op { text, result, inputs });
    }
    ops
}

fn ours(ops: &[Op]) -> Function<'static> {
    let mut function = Function::new(CortexA55::machine());
    let mut values: Vec<Value> = ["x0", "x1"].map(|name| function.argument(X, name).expect("a register")).into();
    for chunk in ops.chunks(BLOCK) {
        for op in chunk {
            values.extend(op.result.map(|_| function.value(X)));
            let operands: Vec<Value> = op.result.iter().chain(&op.inputs).map(|&value| values[value]).collect();
            let inst: Inst = function.inst(&op.text, &operands).expect("an instruction");
            function.push(inst.within(Space::Object(op.result.is_some().into())));
        }
        function.block();
    }
    function.emit_return(&[]).expect("a return");
    function
}

/// The same for regalloc2: the arguments, then blocks that each end with a jump to the next, and a return.
struct Peer {
    operands: Vec<Vec<Operand>>,
    /// The first instruction of each block, and the end of the last.
    starts: Vec<usize>,
    blocks: Vec<Block>,
    values: usize,
}

fn peer(ops: &[Op]) -> Peer {
    let value = |number: usize| VReg::new(number, RegClass::Int);
    let arguments = [0, 1].map(|number| Operand::reg_fixed_def(value(number), PReg::new(number, RegClass::Int)));
    let (mut operands, mut starts) = (vec![arguments.to_vec()], vec![0]);
    for chunk in ops.chunks(BLOCK) {
        for op in chunk {
            let inputs = op.inputs.iter().map(|&input| Operand::reg_use(value(input)));
            operands.push(op.result.map(|result| Operand::reg_def(value(result))).into_iter().chain(inputs).collect());
        }
        operands.push(Vec::new());
        starts.push(operands.len());
    }
    Peer { blocks: (0..starts.len() - 1).map(Block::new).collect(), values: ops.len() + 2, operands, starts }
}

impl regalloc2::Function for Peer {
    fn num_insts(&self) -> usize {
        self.operands.len()
    }
    fn num_blocks(&self) -> usize {
        self.blocks.len()
    }
    fn entry_block(&self) -> Block {
        Block::new(0)
    }
    fn block_insns(&self, block: Block) -> InstRange {
        let [start, end] = [0, 1].map(|next| regalloc2::Inst::new(self.starts[block.index() + next]));
        InstRange::new(start, end)
    }
    fn block_succs(&self, block: Block) -> &[Block] {
        self.blocks.get(block.index() + 1..block.index() + 2).unwrap_or_default()
    }
    fn block_preds(&self, block: Block) -> &[Block] {
        &self.blocks[block.index().saturating_sub(1)..block.index()]
    }
    fn block_params(&self, _: Block) -> &[VReg] {
        &[]
    }
    fn is_ret(&self, inst: regalloc2::Inst) -> bool {
        inst.index() + 1 == self.operands.len()
    }
    fn is_branch(&self, inst: regalloc2::Inst) -> bool {
        self.operands[inst.index()].is_empty() && !self.is_ret(inst)
    }
    fn branch_blockparams(&self, _: Block, _: regalloc2::Inst, _: usize) -> &[VReg] {
        &[]
    }
    fn inst_operands(&self, inst: regalloc2::Inst) -> &[Operand] {
        &self.operands[inst.index()]
    }
    fn inst_clobbers(&self, _: regalloc2::Inst) -> PRegSet {
        PRegSet::empty()
    }
    fn num_vregs(&self) -> usize {
        self.values
    }
    fn spillslot_size(&self, _: RegClass) -> usize {
        1
    }
}

fn main() {
    let registers = |numbers: std::ops::Range<usize>| numbers.map(|number| PReg::new(number, RegClass::Int)).collect();
    let machine = MachineEnv {
        preferred_regs_by_class: [registers(0..18), Vec::new(), Vec::new()],
        non_preferred_regs_by_class: [registers(19..31), Vec::new(), Vec::new()],
        scratch_by_class: [None; 3],
        fixed_stack_slots: Vec::new(),
    };
    println!("instructions  window  regalloc2 µs   jit   list  model  stack accesses: regalloc2   jit");
    for (window, size) in WINDOWS.into_iter().flat_map(|window| SIZES.map(|size| (window, size))) {
        let ops = ops(size, window);
        let (function, peer) = (ours(&ops), peer(&ops));
        let allocate = || regalloc2::run(&peer, &machine, &RegallocOptions::default()).expect("an allocation");
        let schedule = || pipewright::schedule(&function, &Options::jit()).expect("a schedule");
        let plan = |algorithm: Algorithm| {
            let planner = Planner::new(&function).expect("a valid function");
            function.layout().for_each(|block| drop(black_box(planner.plan(block, algorithm))));
        };
        let jobs: [&dyn Fn(); 4] =
            [&|| drop(black_box(allocate())), &|| drop(black_box(schedule())), &|| plan(Algorithm::None), &|| {
                plan(Algorithm::Model)
            }];
        let mut least = [Duration::MAX; 4];
        for index in (0..RUNS).flat_map(|_| 0..jobs.len()) {
            let start = Instant::now();
            (0..WORK / size).for_each(|_| jobs[index]());
            least[index] = least[index].min(start.elapsed());
        }
        pipewright::schedule(&function, &Options::jit().with_check(true)).expect("a result that the checker proves");
        let edits = allocate().edits;
        let theirs = edits.iter().filter(|(_, Edit::Move { from, to })| from.is_stack() || to.is_stack()).count();
        let result = schedule();
        let is_spill = |inst: &Inst| matches!(inst.origin, Origin::Added(Reason::Spill | Reason::Reload));
        let own = result.edits().filter(|edit| is_spill(edit.inst)).count();
        let each = least[0].as_secs_f64() * 1e6 / WORK as f64;
        let [jit, list, model] = [1, 2, 3].map(|index| least[index].div_duration_f64(least[0]));
        println!("{size:12} {window:7} {each:13.2} {jit:5.2} {list:6.2} {model:6.2} {theirs:26} {own:5}");
    }
}
