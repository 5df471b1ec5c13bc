//! Which blocks make up a `cpu`.

use super::namespace::Namespace;
use crate::compile::diagnostic::{Outcome, Problem, Reported, Reporter};
use crate::compile::limits::MAX_DEPTH;
use crate::compile::syntax::ast::{Block, BlockKind, Item, Name, Spanned};

/// Every `isa` and `cpu` of a description and its imports.
pub struct Blocks<'a> {
    by_name: Namespace<&'a Block>,
    reporter: &'a Reporter,
}

/// A `cpu` with all that it implements and extends.
pub struct Lineage<'a> {
    pub cpu: &'a Block,
    /// Each after those that it builds on, so the `cpu` is last.
    pub blocks: Vec<&'a Block>,
    /// Those whose expectations the `cpu` must meet.
    pub binding: Vec<&'a Block>,
}

impl<'a> Blocks<'a> {
    pub fn new(blocks: &'a [Block], reporter: &'a Reporter) -> Self {
        let mut by_name = Namespace::default();
        for block in blocks {
            by_name.declare(&block.name, block, reporter);
        }
        Self { by_name, reporter }
    }

    pub fn lineage(&self, cpu: &'a Block) -> Outcome<Lineage<'a>> {
        let mut blocks = Vec::new();
        self.gather(cpu, &mut Vec::new(), &mut blocks)?;
        let mut binding = vec![cpu];
        for &block in blocks.iter().rev().filter(|block| block.kind != BlockKind::Cpu) {
            if binding.iter().any(|heir| parents(heir).any(|(name, _)| name.value == block.name.value)) {
                binding.push(block);
            }
        }
        Ok(Lineage { cpu, blocks, binding })
    }

    /// Adds `block` to `done`, after its ancestors. `heirs` is the chain of extensions that led to it.
    fn gather(&self, block: &'a Block, heirs: &mut Vec<&'a Block>, done: &mut Vec<&'a Block>) -> Outcome<()> {
        heirs.push(block);
        let parents: Vec<_> = parents(block).map(|(name, is_isa)| Ok((name, self.parent(name, is_isa)?))).collect();
        for (name, parent) in parents.into_iter().collect::<Outcome<Vec<_>>>()? {
            if let Some(start) = heirs.iter().position(|heir| std::ptr::eq(*heir, parent)) {
                return Err(self.cycle(&heirs[start..]));
            }
            if heirs.len() > MAX_DEPTH || done.len() > MAX_DEPTH * MAX_DEPTH {
                return Err(self.reporter.error(name.span, format!("extensions nest more than {MAX_DEPTH} deep")));
            }
            if !done.iter().any(|known| std::ptr::eq(*known, parent)) {
                self.gather(parent, heirs, done)?;
            }
        }
        heirs.pop();
        done.push(block);
        Ok(())
    }

    fn parent(&self, name: &Name, wants_isa: bool) -> Outcome<&'a Block> {
        let (text, keyword) = (&name.value, if wants_isa { "isa" } else { "cpu" });
        let problem = match self.by_name.get(text) {
            Some(block) if (block.kind == BlockKind::Isa) == wants_isa => return Ok(block),
            Some(_) if wants_isa => Problem::error(name.span, format!("`{text}` is a `cpu`, not an `isa`"))
                .help(format!("a `cpu` builds on another with `extends {text}`")),
            Some(_) => Problem::error(name.span, format!("`{text}` is an `isa`, not a `cpu`"))
                .help(format!("a `cpu` implements it with `: {text}`")),
            None => {
                let problem = Problem::error(name.span, format!("unknown {keyword} `{text}`"));
                match pipewright_descriptions::ALL.iter().any(|(shipped, _)| shipped == text) {
                    true => problem.help(format!("add `import {text};`")),
                    false => problem.suggest(text, self.by_name.names()),
                }
            }
        };
        Err(self.reporter.report(problem))
    }

    /// Starts at the first in the text, so that each member of a cycle reports the same one.
    fn cycle(&self, ring: &[&Block]) -> Reported {
        let first = (0..ring.len()).min_by_key(|&index| ring[index].name.span).unwrap_or(0);
        let names: Vec<_> =
            ring.iter().cycle().skip(first).take(ring.len() + 1).map(|block| &*block.name.value).collect();
        self.reporter.error(ring[first].name.span, format!("extensions form a cycle: {}", names.join(" -> ")))
    }
}

/// The names that `block` builds on, each with whether it must be an `isa`.
fn parents(block: &Block) -> impl Iterator<Item = (&Name, bool)> {
    let extended = block.extends.iter().map(|name| (name, block.kind == BlockKind::Isa));
    extended.chain(block.implements.iter().map(|name| (name, true)))
}

impl<'a> Lineage<'a> {
    /// Every item, with the position of its block.
    pub fn items(&self) -> impl Iterator<Item = (usize, &'a Spanned<Item>)> {
        self.blocks.iter().enumerate().flat_map(|(index, block)| block.items.iter().map(move |item| (index, item)))
    }
}
