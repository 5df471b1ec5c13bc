//! Turns values into constant expressions, and writes each distinct table once.

use std::any::{Any, TypeId};
use std::hash::Hash;

use pipewright_mdl::{Pack, Packed, Table, Text};
use proc_macro2::{Ident, Literal, TokenStream};
use quote::{ToTokens, format_ident, quote};
use rustc_hash::FxHashMap;

/// A value that can be written as a constant expression, in a scope that has the model's names and `Borrowed`.
pub trait Constant: Sized {
    /// Its type.
    fn ty() -> TokenStream;

    /// An expression equal to it. The tables that it names are added to `pool`.
    fn tokens(&self, pool: &mut Pool) -> TokenStream;

    /// A reference to an array of `items`.
    fn array(items: &[Self], pool: &mut Pool) -> TokenStream {
        let items = items.iter().map(|item| item.tokens(pool));
        quote!(&[#(#items),*])
    }
}

/// The tables of one machine. Hundreds of classes share a few dozen reservations, and rustc's time goes by the token.
#[derive(Default)]
pub struct Pool {
    /// By type of item, its [`Names`].
    names: FxHashMap<TypeId, Box<dyn Any>>,
    /// A `const` for each table, after those that it refers to.
    pub definitions: Vec<TokenStream>,
}

type Names<T> = FxHashMap<Vec<T>, Ident>;

impl Pool {
    fn intern<T: Constant + Clone + Eq + Hash + 'static>(&mut self, items: &[T]) -> TokenStream {
        if let Some(name) = self.names().get(items) {
            return name.to_token_stream();
        }
        let (ty, array) = (T::ty(), T::array(items, self));
        let name = format_ident!("T{}", self.definitions.len());
        self.definitions.push(quote!(const #name: Table<#ty> = Borrowed(#array);));
        self.names().insert(items.to_vec(), name.clone());
        name.into_token_stream()
    }

    fn names<T: 'static>(&mut self) -> &mut Names<T> {
        let names = self.names.entry(TypeId::of::<T>()).or_insert_with(|| Box::new(Names::<T>::default()));
        names.downcast_mut().expect("names are filed under their type")
    }
}

impl<T: Constant + Clone + Eq + Hash + 'static> Constant for Table<T> {
    fn ty() -> TokenStream {
        let item = T::ty();
        quote!(Table<#item>)
    }

    fn tokens(&self, pool: &mut Pool) -> TokenStream {
        pool.intern(self)
    }
}

impl<T: Pack> Constant for Packed<T> {
    fn ty() -> TokenStream {
        quote!(Packed<_>)
    }

    fn tokens(&self, pool: &mut Pool) -> TokenStream {
        let bytes = u8::array(&self.to_bytes(), pool);
        quote!(Packed::from_bytes(#bytes))
    }
}

impl Constant for Text {
    fn ty() -> TokenStream {
        quote!(Text)
    }

    fn tokens(&self, _: &mut Pool) -> TokenStream {
        let text = Literal::string(self);
        quote!(Borrowed(#text))
    }
}

impl<T: Constant> Constant for Option<T> {
    fn ty() -> TokenStream {
        let item = T::ty();
        quote!(Option<#item>)
    }

    fn tokens(&self, pool: &mut Pool) -> TokenStream {
        match self.as_ref().map(|item| item.tokens(pool)) {
            Some(item) => quote!(Some(#item)),
            None => quote!(None),
        }
    }
}

impl<A: Constant, B: Constant> Constant for (A, B) {
    fn ty() -> TokenStream {
        let (first, second) = (A::ty(), B::ty());
        quote!((#first, #second))
    }

    fn tokens(&self, pool: &mut Pool) -> TokenStream {
        let (first, second) = (self.0.tokens(pool), self.1.tokens(pool));
        quote!((#first, #second))
    }
}

impl<T: Constant, const N: usize> Constant for [T; N] {
    fn ty() -> TokenStream {
        let item = T::ty();
        quote!([#item; #N])
    }

    fn tokens(&self, pool: &mut Pool) -> TokenStream {
        let items = self.iter().map(|item| item.tokens(pool));
        quote!([#(#items),*])
    }
}

impl Constant for u8 {
    fn ty() -> TokenStream {
        quote!(u8)
    }

    fn tokens(&self, _: &mut Pool) -> TokenStream {
        Literal::u8_unsuffixed(*self).into_token_stream()
    }

    /// As one byte string, a megabyte costs rustc a fraction of a second; as a list of numbers, several seconds.
    fn array(items: &[Self], _: &mut Pool) -> TokenStream {
        Literal::byte_string(items).into_token_stream()
    }
}

macro_rules! primitives {
    ($($ty:ident: $literal:expr;)*) => {$(
        impl Constant for $ty {
            fn ty() -> TokenStream {
                quote!($ty)
            }

            fn tokens(&self, _: &mut Pool) -> TokenStream {
                $literal(*self).into_token_stream()
            }
        }
    )*};
}

primitives! {
    bool: std::convert::identity;
    u16: Literal::u16_unsuffixed;
    u32: Literal::u32_unsuffixed;
    u64: Literal::u64_unsuffixed;
    usize: Literal::usize_unsuffixed;
}
