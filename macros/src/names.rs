//! Rust's names and documentation for a description's names and comments.

use proc_macro2::{Ident, Span, TokenStream};
use quote::quote;
use rustc_hash::FxHashSet;

/// Names that syn takes for identifiers, but that are keywords of a later edition or would hide a crate.
const RESERVED: [&str; 5] = ["gen", "alloc", "core", "std", "pipewright"];

/// Hands out the identifiers of one namespace. A keyword gets `_`, and a name that is taken `_2`, `_3` and so on.
#[derive(Default)]
pub struct Scope {
    taken: FxHashSet<String>,
}

impl Scope {
    /// `cortex-a8` becomes `CortexA8`, and `c64x+` becomes `C64xPlus`.
    pub fn camel_case(&mut self, name: &str) -> Ident {
        let mut joined = String::new();
        for word in words(name) {
            if joined.ends_with(|last: char| last.is_ascii_digit()) && starts_with_digit(&word) {
                joined.push('_');
            }
            let (first, rest) = word.split_at(1);
            joined += &(first.to_ascii_uppercase() + rest);
        }
        self.claim(joined)
    }

    /// `cortex-a8` becomes `cortex_a8`, and `c64x+` becomes `c64x_plus`.
    pub fn snake_case(&mut self, name: &str) -> Ident {
        self.claim(words(name).join("_").to_ascii_lowercase())
    }

    fn claim(&mut self, mut wanted: String) -> Ident {
        if RESERVED.contains(&&*wanted) || syn::parse_str::<Ident>(&wanted).is_err() {
            wanted.push('_');
        }
        let (mut name, mut copy) = (wanted.clone(), 1);
        while !self.taken.insert(name.clone()) {
            copy += 1;
            name = format!("{}_{copy}", wanted.trim_end_matches('_'));
        }
        Ident::new(&name, Span::call_site())
    }
}

/// The runs of letters and digits. There is at least one, and the first starts with a letter.
fn words(name: &str) -> Vec<String> {
    let name = name.replace('+', " plus ");
    let runs = name.split(|letter: char| !letter.is_ascii_alphanumeric()).filter(|run| !run.is_empty());
    let mut words: Vec<_> = runs.map(str::to_owned).collect();
    if words.first().is_none_or(|first| starts_with_digit(first)) {
        words.insert(0, "x".to_owned());
    }
    words
}

fn starts_with_digit(word: &str) -> bool {
    word.starts_with(|first: char| first.is_ascii_digit())
}

/// The `doc` attribute for what a description calls `name`, and has commented so.
pub fn documentation(name: &str, comment: &str) -> TokenStream {
    let name = name.replace(|letter: char| letter == '`' || letter.is_control(), " ");
    let text = if comment.is_empty() { format!("`{name}`") } else { format!("`{name}`: {}", plain(comment)) };
    quote!(#[doc = #text])
}

/// Markdown that shows as `text` does: rustdoc finds no link, no HTML and no code to run in it.
fn plain(text: &str) -> String {
    let mut markdown = String::new();
    for line in text.split(['\n', '\r']) {
        for (position, letter) in line.trim().char_indices() {
            let ends_a_number = matches!(letter, '.' | ')') && line.trim()[..position].parse::<u32>().is_ok();
            if ends_a_number || (letter.is_ascii_punctuation() && !matches!(letter, '.' | ',' | ';' | '(' | ')')) {
                markdown.push('\\');
            }
            markdown.push(letter);
        }
        markdown.push('\n');
    }
    markdown.trim_end().to_owned()
}
