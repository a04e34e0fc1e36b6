//! A struct or one variant of an enum, with what its `#[element(…)]` attributes ask.

use proc_macro2::TokenStream;
use quote::{ToTokens, format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::visit::Visit;
use syn::{Attribute, Error, Expr, Fields, Ident, LitStr, Member, Type};

#[derive(Default)]
pub struct Options {
    pub rename: Option<String>,
    pub transparent: bool,
    skip: bool,
    coder: Option<Expr>,
}

impl Options {
    /// `allowed` are the options that this place takes.
    pub fn parse(attributes: &[Attribute], allowed: &[&str]) -> syn::Result<Self> {
        let mut options = Self::default();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("element"))
        {
            attribute.parse_nested_meta(|option| {
                match allowed.iter().find(|name| option.path.is_ident(name)) {
                    Some(&"rename") => options.rename = Some(option.value()?.parse::<LitStr>()?.value()),
                    Some(&"coder") => options.coder = Some(option.value()?.parse()?),
                    Some(&"transparent") => options.transparent = true,
                    Some(_) => options.skip = true,
                    None => {
                        return Err(option.error(
                            "a field takes `rename = \"…\"`, `skip` and `coder = …`, a variant takes `rename`, and a struct `transparent`",
                        ));
                    }
                }
                Ok(())
            })?;
            if options.skip && (options.coder.is_some() || options.rename.is_some()) {
                return Err(Error::new_spanned(
                    attribute,
                    "a field that is skipped has no name or coder",
                ));
            }
        }
        Ok(options)
    }
}

pub fn refuse_repeats<'a>(
    names: impl Iterator<Item = &'a str>,
    at: impl ToTokens,
) -> syn::Result<()> {
    let mut seen = std::collections::HashSet::new();
    match names.into_iter().find(|&name| !seen.insert(name)) {
        Some(name) => {
            Err(Error::new_spanned(at, format!("two columns would be named {name:?}; rename one")))
        }
        None => Ok(()),
    }
}

fn refuse_recursion(owner: &Ident, member_type: &Type) -> syn::Result<()> {
    struct Finder<'a>(&'a Ident, syn::Result<()>);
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
    let mut finder = Finder(owner, Ok(()));
    finder.visit_type(member_type);
    finder.1
}

/// A field that is encoded.
struct Column {
    member: Member,
    name: String,
    member_type: Type,
    coder: Option<Expr>,
    /// The variable that holds this column's value in patterns and in decoding.
    variable: Ident,
}

pub struct Shape {
    /// `Self`, or `Self::Variant`.
    pub path: TokenStream,
    columns: Vec<Column>,
    skipped: Vec<(Member, Type)>,
}

impl Shape {
    pub fn new(owner: &Ident, path: TokenStream, fields: &Fields) -> syn::Result<Self> {
        let (mut columns, mut skipped) = (Vec::<Column>::new(), Vec::new());
        for (field, member) in fields.iter().zip(fields.members()) {
            let Options { rename, skip, coder, .. } =
                Options::parse(&field.attrs, &["rename", "skip", "coder"])?;
            let member_type = field.ty.clone();
            if skip {
                skipped.push((member, member_type));
                continue;
            }
            if coder.is_none() {
                refuse_recursion(owner, &member_type)?;
            }
            let name = rename.unwrap_or_else(|| match &member {
                Member::Named(name) => name.unraw().to_string(),
                Member::Unnamed(index) => index.to_token_stream().to_string(),
            });
            let variable = format_ident!("column{}", columns.len());
            columns.push(Column { member, name, member_type, coder, variable });
        }
        refuse_repeats(columns.iter().map(|column| column.name.as_str()), fields)?;
        Ok(Self { path, columns, skipped })
    }

    pub fn has_columns(&self) -> bool {
        !self.columns.is_empty()
    }

    /// The types of its fields, if all have their default coders.
    pub fn default_types(&self) -> Option<Vec<&Type>> {
        let types =
            self.columns.iter().map(|column| column.coder.is_none().then_some(&column.member_type));
        types.collect::<Option<_>>().filter(|_| self.skipped.is_empty())
    }

    /// Code that builds the shape's `Members` from a `_registry`.
    pub fn members(&self) -> TokenStream {
        let columns = self.columns.iter().map(|Column { name, member_type, coder, .. }| {
            // The spans put an error on the offending field.
            let coder = match coder {
                Some(coder) => quote_spanned!(coder.span()=> ::std::sync::Arc::new(#coder)),
                None => {
                    let lookup = quote_spanned!(member_type.span()=> get_coder::<#member_type>());
                    quote!(_registry.#lookup?)
                }
            };
            quote!(.with::<#member_type>(#name, #coder))
        });
        let skipping = (!self.skipped.is_empty()).then(|| quote!(.skipping()));
        quote!(<::keyfold::coder::__derive::Members as ::std::default::Default>::default() #(#columns)* #skipping)
    }

    /// Code that builds the shape's arrays from `_members` and an iterator of references,
    /// `_values`.
    pub fn split(&self) -> TokenStream {
        let path = &self.path;
        let columns = self.columns.iter().enumerate().map(|(place, Column { member, .. })| {
            quote! {
                _members.encode(#place, _values.clone().map(|value| match value {
                    #path { #member: field, .. } => field,
                    #[allow(unreachable_patterns)]
                    _ => ::std::unreachable!("the values are of one variant"),
                }))?
            }
        });
        quote!(::std::vec![#(#columns),*])
    }

    /// An iterator of values, given `_members` and a struct `array`.
    pub fn join(&self) -> TokenStream {
        let (path, places) = (&self.path, 0..self.columns.len());
        let (members, variables) = self.members_and_variables();
        let skipped = self.defaults();
        quote!({
            #(let mut #variables = _members.decode(#places, array)?;)*
            (0..::keyfold::arrow::array::Array::len(array)).map(move |_| #path {
                #(#members: #variables.next().expect("members decode one value a row"),)*
                #(#skipped,)*
            })
        })
    }

    /// The fields that are skipped, as they are built.
    fn defaults(&self) -> impl Iterator<Item = TokenStream> {
        self.skipped.iter().map(|(member, member_type)| {
            quote_spanned!(member_type.span()=> #member: ::std::default::Default::default())
        })
    }

    /// The coder of a struct as its one column, given a `_registry`. `None` if it has another number.
    pub fn transparent_coder(&self) -> Option<TokenStream> {
        let [Column { member, member_type, .. }] = &self.columns[..] else { return None };
        let (members, skipped) = (self.members(), self.defaults());
        Some(quote!(::keyfold::coder::__derive::TransparentCoder::<Self, #member_type>::new(
            &#members,
            |whole| &whole.#member,
            |member| Self { #member: member, #(#skipped,)* },
        )))
    }

    /// The arms of `__copy` and of `__size`.
    pub fn plain_arms(&self) -> (TokenStream, TokenStream) {
        let (path, (members, variables)) = (&self.path, self.members_and_variables());
        let pattern = quote!(#path { #(#members: #variables),* });
        (
            quote!(#pattern => #path { #(#members: ::keyfold::coder::Element::__copy(#variables)),* }),
            quote!(#pattern => 0_usize #(.saturating_add(::keyfold::coder::Element::__size(#variables)))*),
        )
    }

    fn members_and_variables(&self) -> (Vec<&Member>, Vec<&Ident>) {
        self.columns.iter().map(|column| (&column.member, &column.variable)).unzip()
    }
}
