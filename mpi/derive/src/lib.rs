//! `#[derive(Element)]`. The `ironrail` crate exports it, documents it and tests it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Fields, parse_macro_input, parse_quote, parse_quote_spanned};

/// Lets a struct be sent and received, if all its fields can be.
#[proc_macro_derive(Element)]
pub fn derive_element(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    expand(&parse_macro_input!(input as DeriveInput)).unwrap_or_else(Error::into_compile_error).into()
}

fn fields(input: &DeriveInput) -> syn::Result<&Fields> {
    let problem = match &input.data {
        _ if input.generics.lifetimes().next().is_some() => {
            "an `Element` cannot borrow, because an address means nothing to another rank"
        }
        Data::Struct(data) if data.fields.is_empty() => {
            "an `Element` needs a field; to send no data, send an empty slice"
        }
        Data::Struct(data) => return Ok(&data.fields),
        Data::Enum(_) => {
            "an enum cannot be an `Element`, because any bytes may arrive; send an integer, and convert it"
        }
        Data::Union(_) => "a union cannot be an `Element`, because some of its bytes may be uninitialised",
    };
    Err(Error::new(input.ident.span(), problem))
}

/// The bounds make the compiler check each field, and the pattern in `store` that none has been left out.
fn expand(input: &DeriveInput) -> syn::Result<TokenStream> {
    let (name, fields) = (&input.ident, fields(input)?);
    let members: Vec<_> = fields.members().collect();
    let types: Vec<_> = fields.iter().map(|field| &field.ty).collect();
    let values: Vec<_> = (0..types.len()).map(|index| format_ident!("__field_{index}")).collect();

    let mut generics = input.generics.clone();
    let bounds = &mut generics.make_where_clause().predicates;
    bounds.push(parse_quote!(Self: ::core::marker::Copy + ::core::marker::Send + ::core::marker::Sync + 'static));
    for field in &types {
        bounds.push(parse_quote_spanned!(field.span()=> #field: ::ironrail::__derive::Field));
    }
    let (parameters, arguments, bounds) = generics.split_for_impl();

    Ok(quote! {
        #[automatically_derived]
        impl #parameters ::ironrail::Element for #name #arguments #bounds {}

        #[automatically_derived]
        unsafe impl #parameters ::ironrail::__derive::Element for #name #arguments #bounds {
            #[inline]
            fn datatype() -> &'static ::ironrail::raw::Datatype {
                static LAYOUTS: ::ironrail::__derive::Layouts = ::ironrail::__derive::Layouts::new();
                LAYOUTS.of::<Self, _>(|| [
                    #(::ironrail::__derive::member::<#types>(::core::mem::offset_of!(Self, #members))),*
                ])
            }

            #[inline]
            unsafe fn store(self, __to: *mut Self) {
                let Self { #(#members: #values),* } = self;
                unsafe { #(<#types as ::ironrail::__derive::Field>::store_field(#values, &raw mut (*__to).#members);)* }
            }
        }
    })
}
