//! `#[derive(Element)]` for keyfold. Use it through that crate.

mod manual;
mod shape;

use proc_macro2::TokenStream;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Data, DataEnum, DeriveInput, Error, LitStr, parse_macro_input, parse_quote};

use self::shape::{Options, Shape, refuse_repeats};

/// Gives a struct or an enum its Arrow schema and a columnar coder.
///
/// A struct becomes an Arrow struct with one field a member. An enum without data becomes a
/// dictionary of its variants' names, in the order of its `Ord` or else as declared. One with data becomes a struct of that name, as `variant`, and
/// a nullable struct for each variant that has fields.
///
/// | Attribute | On | Effect |
/// |---|---|---|
/// | `#[element(transparent)]` | a struct of one field | it is coded as that field, as a newtype such as `UserId(u64)` wants |
/// | `#[element(rename = "name")]` | a field or a variant | its name in Arrow |
/// | `#[element(skip)]` | a field | it is not encoded, and any step finds its `Default` |
/// | `#[element(coder = expression)]` | a field | its coder, so its type need not be an `Element` |
#[proc_macro_derive(Element, attributes(element))]
pub fn derive_element(input: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let input = parse_macro_input!(input as DeriveInput);
    expand(input).unwrap_or_else(Error::into_compile_error).into()
}

/// For keyfold's own rustdoc: a page of its manual, as a string literal.
#[doc(hidden)]
#[proc_macro]
pub fn manual_page(name: proc_macro::TokenStream) -> proc_macro::TokenStream {
    let page = manual::page(&parse_macro_input!(name as LitStr));
    page.map_or_else(Error::into_compile_error, |text| quote!(#text)).into()
}

/// What differs between structs and enums.
struct Parts {
    shapes: Vec<Shape>,
    coder: TokenStream,
    /// The trait that the coder needs, and its items.
    support: Option<(TokenStream, TokenStream)>,
}

fn expand(mut input: DeriveInput) -> syn::Result<TokenStream> {
    if let Some(lifetime) = input.generics.lifetimes().next() {
        let message = "an Element owns its data, so it cannot borrow; use `String` for `&str`";
        return Err(Error::new_spanned(lifetime, message));
    }
    let is_struct = matches!(input.data, Data::Struct(_));
    let options = Options::parse(&input.attrs, if is_struct { &["transparent"] } else { &[] })?;
    for parameter in input.generics.type_params_mut() {
        parameter.bounds.push(parse_quote!(::keyfold::coder::Element));
    }
    let Parts { shapes, coder, support } = match &input.data {
        Data::Struct(data) if options.transparent => {
            let shape = Shape::new(&input.ident, quote!(Self), &data.fields)?;
            let message = "a transparent struct has exactly one field that is not skipped";
            let coder = shape
                .transparent_coder()
                .ok_or_else(|| Error::new_spanned(&input.ident, message))?;
            Parts { shapes: vec![shape], coder, support: None }
        }
        Data::Struct(data) => of_struct(Shape::new(&input.ident, quote!(Self), &data.fields)?),
        Data::Enum(data) => of_enum(&input, data)?,
        Data::Union(data) => {
            let message = "Element cannot be derived for a union; use a struct";
            return Err(Error::new_spanned(data.union_token, message));
        }
    };
    let (name, plain) = (&input.ident, plain_items(&shapes));
    let (parameters, arguments, bounds) = input.generics.split_for_impl();
    let support = support.map(|(support, items)| {
        quote!(impl #parameters ::keyfold::coder::__derive::#support for #name #arguments #bounds { #items })
    });
    Ok(quote! {
        #support

        impl #parameters ::keyfold::coder::Element for #name #arguments #bounds {
            fn coder(
                _registry: &::keyfold::coder::CoderRegistry,
            ) -> ::keyfold::Result<::keyfold::coder::CoderRef<Self>> {
                ::std::result::Result::Ok(::std::sync::Arc::new(#coder))
            }

            #plain
        }

        impl #parameters ::keyfold::coder::IntoElement for #name #arguments #bounds {
            type Element = Self;

            fn into_element(self) -> Self {
                self
            }

            fn __same() -> ::std::option::Option<::keyfold::coder::__derive::Same<Self, Self>> {
                ::keyfold::coder::__derive::Same::YES
            }
        }
    })
}

/// A type is plain if all of its fields are.
fn plain_items(shapes: &[Shape]) -> Option<TokenStream> {
    let types = shapes.iter().map(Shape::default_types).collect::<Option<Vec<_>>>()?.concat();
    let (copies, sizes): (Vec<_>, Vec<_>) = shapes.iter().map(Shape::plain_arms).unzip();
    Some(quote! {
        fn __plain(depth: usize) -> ::std::option::Option<::keyfold::coder::__derive::Plain<Self>> {
            use ::keyfold::coder::__derive::NotSync as _;
            if depth < ::keyfold::coder::__derive::MAX_DEPTH
                #(&& <#types as ::keyfold::coder::Element>::__plain(depth + 1).is_some())*
            {
                ::keyfold::coder::__derive::IfSync::<Self>::PLAIN
            } else {
                ::std::option::Option::None
            }
        }

        #[inline]
        fn __copy(&self) -> Self {
            match self { #(#copies),* }
        }

        #[inline]
        fn __size(&self) -> usize {
            match self { #(#sizes),* }
        }
    })
}

fn of_struct(shape: Shape) -> Parts {
    let (members, split, join) = (shape.members(), shape.split(), shape.join());
    let items = quote! {
        fn split<'values>(
            _members: &::keyfold::coder::__derive::Members,
            _values: impl ::keyfold::coder::__derive::Refs<'values, Self>,
        ) -> ::keyfold::Result<::std::vec::Vec<::keyfold::arrow::array::ArrayRef>> {
            ::std::result::Result::Ok(#split)
        }

        fn join(
            _members: &::keyfold::coder::__derive::Members,
            array: &::keyfold::arrow::array::StructArray,
            out: &mut ::std::vec::Vec<Self>,
        ) -> ::keyfold::Result<()> {
            out.extend(#join);
            ::std::result::Result::Ok(())
        }
    };
    let coder = quote!(::keyfold::coder::__derive::RecordCoder::<Self>::new(#members));
    Parts { shapes: vec![shape], coder, support: Some((quote!(Record), items)) }
}

fn of_enum(input: &DeriveInput, data: &DataEnum) -> syn::Result<Parts> {
    let (mut shapes, mut names) = (Vec::new(), Vec::new());
    for variant in &data.variants {
        let (ident, options) = (&variant.ident, Options::parse(&variant.attrs, &["rename"])?);
        shapes.push(Shape::new(&input.ident, quote!(Self::#ident), &variant.fields)?);
        names.push(options.rename.unwrap_or_else(|| ident.unraw().to_string()));
    }
    let paths: Vec<_> = shapes.iter().map(|shape| &shape.path).collect();
    let Some(last) = paths.last() else {
        let message = "an enum without variants has no values to code";
        return Err(Error::new_spanned(&input.ident, message));
    };
    refuse_repeats(names.iter().map(String::as_str), &input.ident)?;
    let places: Vec<_> = (0..shapes.len()).collect();
    if data.variants.iter().all(|variant| variant.fields.is_empty()) {
        let coder = quote! {{
            use ::keyfold::coder::__derive::NotOrd as _;
            ::keyfold::coder::__derive::EnumCoder::<Self>::new(
                &[#(#names),*],
                |value| match value { #(#paths {} => #places),* },
                |place| match place { #(#places => #paths {},)* _ => #last {} },
                ::keyfold::coder::__derive::IfOrd::<Self>::COMPARE,
            )
        }};
        return Ok(Parts { shapes, coder, support: None });
    }
    let columns = names.iter().zip(&shapes).filter(|(_, shape)| shape.has_columns());
    refuse_repeats(columns.map(|(name, _)| name.as_str()).chain(["variant"]), &input.ident)?;
    let [members, splits, joins] =
        [Shape::members, Shape::split, Shape::join].map(|part| shapes.iter().map(part));
    let items = quote! {
        const NAMES: &'static [&'static str] = &[#(#names),*];

        fn variant(&self) -> usize {
            match self { #(#paths { .. } => #places),* }
        }

        fn split(
            variant: usize,
            _members: &::keyfold::coder::__derive::Members,
            values: &[&Self],
        ) -> ::keyfold::Result<::std::vec::Vec<::keyfold::arrow::array::ArrayRef>> {
            let _values = values.iter().copied();
            ::std::result::Result::Ok(match variant {
                #(#places => #splits,)*
                _ => ::std::vec::Vec::new(),
            })
        }

        fn join(
            variant: usize,
            _members: &::keyfold::coder::__derive::Members,
            array: &::keyfold::arrow::array::StructArray,
        ) -> ::keyfold::Result<::std::vec::Vec<Self>> {
            ::std::result::Result::Ok(match variant {
                #(#places => ::std::iter::Iterator::collect(#joins),)*
                _ => ::std::vec::Vec::new(),
            })
        }
    };
    let coder =
        quote!(::keyfold::coder::__derive::VariantsCoder::<Self>::new(::std::vec![#(#members),*]));
    Ok(Parts { shapes, coder, support: Some((quote!(Variants), items)) })
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_refusal_says_why() {
        let refusals = [
            ("struct Borrowed<'a> { name: &'a str }", "cannot borrow; use `String`"),
            ("struct Tree { children: Vec<Tree> }", "cannot contain itself"),
            ("struct Chain(Option<Box<Self>>);", "cannot contain itself"),
            ("enum Tree { Leaf, Node(Vec<Tree>) }", "cannot contain itself"),
            ("#[element(transparent)] struct S(u8, u8);", "exactly one field"),
            ("#[element(transparent)] enum E { A(u8) }", "a struct `transparent`"),
            ("enum Never {}", "without variants"),
            ("union Bits { number: u64 }", "for a union"),
            (r#"struct S { a: u8, #[element(rename = "a")] b: u8 }"#, r#"named "a""#),
            (r#"enum E { #[element(rename = "variant")] A(u8) }"#, r#"named "variant""#),
            ("enum E { #[element(skip)] A }", "a variant takes `rename`"),
            ("struct S { #[element(default)] a: u8 }", "a field takes"),
            ("struct S { #[element(skip, coder = C)] a: u8 }", "no name or coder"),
        ];
        for (item, reason) in refusals {
            let message = super::expand(syn::parse_str(item).unwrap()).unwrap_err().to_string();
            assert!(message.contains(reason), "{item}: {message}");
        }
    }
}
