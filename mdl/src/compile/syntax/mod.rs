//! From text to a syntax tree.

pub(super) mod ast;
mod brackets;
mod errors;
mod expressions;
mod instructions;
mod items;
mod timing;
mod tree;

use pest::Parser;

use self::grammar::{Grammar, Rule};
use self::tree::{Context, Tree};
use super::diagnostic::Reporter;
use super::sources::FileId;

mod grammar {
    #[derive(pest_derive::Parser)]
    #[grammar = "compile/syntax/mdl.pest"]
    pub struct Grammar;
}

/// As much of a file as can be understood. What cannot is reported. Its words and signs are added to `tokens`.
pub(super) fn parse(file: FileId, text: &str, tokens: &mut usize, reporter: &Reporter) -> ast::File {
    let context = Context { file, text, reporter };
    if let Err(problem) = brackets::check(&context, tokens) {
        reporter.report(problem);
        return ast::File::default();
    }
    match Grammar::parse(Rule::file, text) {
        Ok(mut pairs) => pairs.next().map(|pair| items::file(&Tree::new(pair, &context))).unwrap_or_default(),
        Err(error) => {
            reporter.report(errors::explain(&context, 0, &error));
            ast::File::default()
        }
    }
}
