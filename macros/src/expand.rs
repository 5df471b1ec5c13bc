//! From the macro's argument to its expansion: targets, messages, and what makes Cargo watch the files.

use std::path::{Path, PathBuf};

use pipewright_mdl::compile::{self, Compilation, Diagnostic, Severity};
use proc_macro2::{Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::parse::{Parse, ParseStream};
use syn::{Ident, LitStr, Token};

use crate::names::Scope;
use crate::target::{stub, target};

const USAGE: &str =
    r#"expected the path of a description, as in `machine!("core.mdl")`, or `text = "…"`, or `shipped = "…"`"#;

/// The macro's argument.
pub struct Request {
    origin: Origin,
    literal: LitStr,
}

enum Origin {
    File,
    Text,
    Shipped,
}

impl Parse for Request {
    fn parse(input: ParseStream<'_>) -> syn::Result<Self> {
        let origin = match input.parse::<Option<Ident>>()? {
            None => Origin::File,
            Some(key) if key == "text" => input.parse::<Token![=]>().map(|_| Origin::Text)?,
            Some(key) if key == "shipped" => input.parse::<Token![=]>().map(|_| Origin::Shipped)?,
            Some(key) => return Err(syn::Error::new(key.span(), USAGE)),
        };
        let literal = input.parse().map_err(|error| syn::Error::new(error.span(), USAGE))?;
        input.parse::<Option<Token![,]>>()?;
        Ok(Self { origin, literal })
    }
}

impl Request {
    pub fn span(&self) -> Span {
        self.literal.span()
    }

    fn compile(&self, directory: &Path) -> Compilation {
        let value = self.literal.value();
        match self.origin {
            Origin::File => compile::file(directory.join(value)),
            Origin::Text => compile::text_in(directory, "<text>", &value),
            Origin::Shipped => compile::shipped(&value),
        }
    }

    /// The likely name of its `cpu`, for when the description cannot be read far enough to tell.
    fn likely_cpu(&self) -> String {
        let path = PathBuf::from(self.literal.value());
        match self.origin {
            Origin::File | Origin::Shipped => path.file_stem().unwrap_or_default().to_string_lossy().into_owned(),
            Origin::Text => "text".to_owned(),
        }
    }
}

/// The expansion of `request`, whose paths are relative to `directory`.
pub fn expand(request: &Request, directory: &Path) -> TokenStream {
    let compilation = request.compile(directory);
    let mut tokens: TokenStream = compilation.files.iter().map(|path| watch(path)).collect();
    tokens.extend(compilation.diagnostics.iter().map(|diagnostic| report(diagnostic, request.span())));
    let mut scope = Scope::default();
    match compilation.errors().next().map(|first| report(first, request.span())) {
        None => tokens.extend(compilation.machines.iter().map(|machine| target(machine, &mut scope))),
        Some(error) if compilation.cpus.is_empty() => tokens.extend(stub(&request.likely_cpu(), &error, &mut scope)),
        Some(error) => tokens.extend(compilation.cpus.iter().map(|cpu| stub(cpu, &error, &mut scope))),
    }
    tokens
}

/// Makes the file a dependency of the calling crate. Its bytes do not reach the binary.
fn watch(path: &Path) -> TokenStream {
    let path = path.to_string_lossy();
    quote!(
        const _: &[u8] = ::core::include_bytes!(#path);
    )
}

/// No span can point into another file, so the message carries the file, the line and the caret itself.
fn report(diagnostic: &Diagnostic, span: Span) -> TokenStream {
    let message = without_severity(diagnostic);
    match diagnostic.severity {
        Severity::Error => quote_spanned!(span=> ::core::compile_error!(#message);),
        // A deprecation is the only warning that a macro can cause on stable Rust.
        Severity::Warning => quote_spanned!(span=> const _: () = {
            #[deprecated(note = #message)]
            const MDL: () = ();
            MDL
        };),
    }
}

/// rustc puts its own `error: ` or `warning: ` in front.
fn without_severity(diagnostic: &Diagnostic) -> String {
    let text = diagnostic.to_string();
    text.split_once(": ").map_or(&*text, |(_, rest)| rest).to_owned()
}
