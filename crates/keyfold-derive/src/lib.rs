//! `#[derive(Element)]` for keyfold. Use it through that crate.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Data, DataEnum, DeriveInput, Error, Fields, Member, parse_macro_input, parse_quote};

/// Gives a struct, or an enum without fields, its Arrow schema and a columnar coder.
///
/// A struct becomes an Arrow struct with one field a member, each of which must be an `Element`. An
/// enum becomes a dictionary of its variants' names.
#[proc_macro_derive(Element)]
pub fn derive_element(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(input).unwrap_or_else(Error::into_compile_error).into()
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message = "an Element owns its data, so it cannot borrow; use `String` for `&str`";
        return Err(Error::new_spanned(lifetime, message));
    }
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::keyfold::coder::Element));
    }
    let (coder, record) = match &input.data {
        Data::Struct(data) => {
            refuse_recursion(&input, &data.fields)?;
            (struct_coder(&data.fields), record_impl(&input, &data.fields))
        }
        Data::Enum(data) => (enum_coder(&input, data)?, TokenStream::new()),
        Data::Union(data) => {
            let message = "Element cannot be derived for a union; use a struct";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };
    let name = &input.ident;
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        #record

        impl #parameters ::keyfold::coder::Element for #name #arguments #bounds {
            fn coder(
                _registry: &::keyfold::coder::CoderRegistry,
            ) -> ::keyfold::Result<::keyfold::coder::CoderRef<Self>> {
                ::std::result::Result::Ok(::std::sync::Arc::new(#coder))
            }
        }

        impl #parameters ::keyfold::coder::IntoElement for #name #arguments #bounds {
            type Element = Self;

            fn into_element(self) -> Self {
                self
            }
        }
    })
}

fn refuse_recursion(input: &DeriveInput, fields: &Fields) -> syn::Result<()> {
    struct Finder<'a>(&'a syn::Ident, syn::Result<()>);
    impl Visit<'_> for Finder<'_> {
        fn visit_path(&mut self, path: &syn::Path) {
            let first = &path.segments[0].ident;
            if path.segments.len() == 1 && (first == self.0 || first == "Self") {
                let message =
                    "an Element cannot contain itself, because its schema would never end";
                self.1 = Err(Error::new_spanned(path, message));
            }
            syn::visit::visit_path(self, path);
        }
    }
    let mut finder = Finder(&input.ident, Ok(()));
    fields.iter().for_each(|field| finder.visit_type(&field.ty));
    finder.1
}

fn struct_coder(fields: &Fields) -> TokenStream {
    let members = fields.iter().zip(fields.members()).map(|(field, member)| {
        let name = match member {
            Member::Named(name) => name.unraw().to_string(),
            Member::Unnamed(index) => index.to_token_stream().to_string(),
        };
        // The span puts "has no default coder" on the offending member.
        let member_type = &field.ty;
        let coder = quote_spanned!(member_type.span()=> get_coder::<#member_type>());
        quote!(.with(#name, _registry.#coder?))
    });
    quote! {
        ::keyfold::coder::__derive::RecordCoder::<Self>::new(
            <::keyfold::coder::__derive::Members as ::std::default::Default>::default() #(#members)*
        )
    }
}

fn record_impl(input: &DeriveInput, fields: &Fields) -> TokenStream {
    let name = &input.ident;
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    let members: Vec<_> = fields.members().collect();
    let positions: Vec<_> = (0..members.len()).collect();
    let columns: Vec<_> =
        positions.iter().map(|position| format_ident!("column{position}")).collect();
    quote! {
        impl #parameters ::keyfold::coder::__derive::Record for #name #arguments #bounds {
            fn split<'values>(
                _members: &::keyfold::coder::__derive::Members,
                _values: impl ::keyfold::coder::__derive::Refs<'values, Self>,
            ) -> ::keyfold::Result<::std::vec::Vec<::keyfold::arrow::array::ArrayRef>> {
                ::std::result::Result::Ok(::std::vec![
                    #(_members.encode(#positions, _values.clone().map(|value| &value.#members))?),*
                ])
            }

            fn join(
                _members: &::keyfold::coder::__derive::Members,
                array: &::keyfold::arrow::array::StructArray,
                out: &mut ::std::vec::Vec<Self>,
            ) -> ::keyfold::Result<()> {
                #(let mut #columns = _members.decode(#positions, array)?;)*
                out.extend((0..::keyfold::arrow::array::Array::len(array)).map(|_| Self {
                    #(#members: #columns.next().expect("members decode one value a row")),*
                }));
                ::std::result::Result::Ok(())
            }
        }
    }
}

fn enum_coder(input: &DeriveInput, data: &DataEnum) -> syn::Result<TokenStream> {
    if let Some(variant) = data.variants.iter().find(|variant| !variant.fields.is_empty()) {
        let message = "Element can be derived only for an enum without fields; use a struct of \
                       `Option`s, or write a coder with `MappedCoder`";
        return Err(Error::new_spanned(&variant.fields, message));
    }
    let variants: Vec<_> = data.variants.iter().map(|variant| &variant.ident).collect();
    let Some(last) = variants.last() else {
        return Err(Error::new_spanned(
            &input.ident,
            "an enum without variants has no values to code",
        ));
    };
    let names = variants.iter().map(|variant| variant.unraw().to_string());
    let positions: Vec<_> = (0..variants.len()).collect();
    Ok(quote! {
        ::keyfold::coder::__derive::EnumCoder::<Self>::new(
            &[#(#names),*],
            |value| match value { #(Self::#variants {} => #positions),* },
            |position| match position { #(#positions => Self::#variants {},)* _ => Self::#last {} },
        )
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_says_why() {
        let refusals = [
            ("struct Borrowed<'a> { name: &'a str }", "cannot borrow; use `String`"),
            ("struct Tree { children: Vec<Tree> }", "cannot contain itself"),
            ("struct Chain(Option<Box<Self>>);", "cannot contain itself"),
            ("enum Shape { Dot, Circle(f64) }", "only for an enum without fields"),
            ("enum Never {}", "without variants"),
            ("union Bits { number: u64 }", "for a union"),
        ];
        for (item, reason) in refusals {
            let message = super::expand(syn::parse_str(item).unwrap()).unwrap_err().to_string();
            assert!(message.contains(reason), "{item}: {message}");
        }
    }
}
