//! The items for one `cpu`: a unit struct, and a module with its enums and its tables.

use pipewright_mdl::{Machine, PortId};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{format_ident, quote};

use crate::constant::{Constant, Pool};
use crate::names::{Scope, documentation};

/// An enum that stands for the entries of one of a machine's tables.
struct Kind {
    name: &'static str,
    /// The index that it converts to.
    id: &'static str,
    doc: &'static str,
    /// The name and the comment of each entry.
    entries: fn(&Machine) -> Vec<(&str, &str)>,
    /// Whether the entry at an index has no variant.
    is_private: fn(&Machine, usize) -> bool,
}

const KINDS: [Kind; 4] = [
    Kind {
        name: "Class",
        id: "ClassId",
        doc: "The timing classes.",
        entries: |machine| machine.classes.iter().map(|class| (&*class.name, &*class.doc)).collect(),
        is_private: |_, _| false,
    },
    Kind {
        name: "Unit",
        id: "UnitId",
        doc: "The units that instructions reserve.",
        entries: |machine| machine.units.iter().map(|unit| (&*unit.name, &*unit.doc)).collect(),
        is_private: |machine, index| machine.units[index].is_private,
    },
    Kind {
        name: "RegClass",
        id: "RegClassId",
        doc: "The register classes.",
        entries: |machine| machine.registers.classes.iter().map(|class| (&*class.name, &*class.doc)).collect(),
        is_private: |_, _| false,
    },
    Kind {
        name: "Port",
        id: "PortId",
        doc: "The names of operands, by which a class says when each is read or written.",
        entries: |machine| machine.ports.iter().enumerate().map(|(index, name)| port(index, name)).collect(),
        is_private: |_, _| false,
    },
];

fn port(index: usize, name: &str) -> (&str, &str) {
    match PortId(index as u16) {
        PortId::DEFAULT => ("default", "an operand without a name."),
        PortId::GUARD => (name, "the predicate or the flags that guard an instruction."),
        _ => (name, ""),
    }
}

/// The target for `machine`, with names from `scope`.
pub fn target(machine: &Machine, scope: &mut Scope) -> TokenStream {
    let enums = KINDS.iter().map(|kind| enumeration(kind, machine));
    let mut pool = Pool::default();
    let value = machine.tokens(&mut pool);
    let definitions = pool.definitions;
    let tables = quote! {
        use ::core::option::Option::{self, None, Some};
        use ::pipewright::__private::*;
        use ::std::borrow::Cow::Borrowed;

        #(#definitions)*
        pub static MACHINE: Machine = #value;
    };
    let module = quote! {
        #(#enums)*
        pub(super) mod tables { #tables }
    };
    items(&machine.name, &machine.doc, scope, &module, |module| quote!(&#module::tables::MACHINE))
}

/// What stands for the target of a bad description, so that its users add no errors of their own.
///
/// Its module repeats `error`, a `compile_error!`. rustc shows that once, and misses no name in a module that has one.
pub fn stub(name: &str, error: &TokenStream, scope: &mut Scope) -> TokenStream {
    items(name, "", scope, error, |_| quote!(::core::unreachable!()))
}

fn items(
    name: &str,
    comment: &str,
    scope: &mut Scope,
    contents: &TokenStream,
    machine: impl Fn(&Ident) -> TokenStream,
) -> TokenStream {
    let (target, module, doc) = (scope.camel_case(name), scope.snake_case(name), documentation(name, comment));
    let (machine, module_doc) = (machine(&module), format!("The names in the description of `{target}`."));
    quote! {
        #doc
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub struct #target;

        impl ::pipewright::Target for #target {
            fn machine() -> &'static ::pipewright::Machine {
                #machine
            }
        }

        #[doc = #module_doc]
        pub mod #module { #contents }
    }
}

fn enumeration(kind: &Kind, machine: &Machine) -> TokenStream {
    let (name, id, doc) = (format_ident!("{}", kind.name), format_ident!("{}", kind.id), kind.doc);
    let mut scope = Scope::default();
    let is_private = |index: usize| (kind.is_private)(machine, index);
    let entries = (kind.entries)(machine).into_iter().enumerate().filter(|&(index, _)| !is_private(index));
    let variants = entries.map(|(index, (name, comment))| {
        let (doc, variant) = (documentation(name, comment), scope.camel_case(name));
        // A variant's number is its index in the table, also after a gap.
        let number = index.checked_sub(1).is_some_and(is_private).then(|| Literal::usize_unsuffixed(index)).into_iter();
        quote!(#doc #variant #(= #number)*)
    });
    quote! {
        #[doc = #doc]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum #name { #(#variants),* }

        impl #name {
            /// Its position in the machine's table.
            pub const fn id(self) -> ::pipewright::#id {
                ::pipewright::#id(self as u16)
            }
        }

        impl ::core::convert::From<#name> for ::pipewright::#id {
            fn from(entry: #name) -> Self {
                entry.id()
            }
        }
    }
}
