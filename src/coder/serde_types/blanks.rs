//! Finds the blanks in a value, so that a coder can check that they come back as they were.
//!
//! serde tells `None`, `Some(None)`, `Some(())` and a field that is left out apart. A column has one
//! null for them all.

use std::fmt;

use serde::Serialize;
use serde::ser::{self, Serializer};

/// One blank, with the name of the innermost field around it.
#[derive(Clone, Copy, Eq, Hash, PartialEq)]
pub(super) struct Blank {
    pub field: &'static str,
    kind: Kind,
}

#[derive(Clone, Copy, Eq, Hash, PartialEq)]
enum Kind {
    /// `None` or a unit, inside this many `Some`s.
    Nothing(usize),
    LeftOut,
    /// A struct with a flattened member wrote this many entries, and left out any others.
    Entries(usize),
}

impl fmt::Display for Blank {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.kind {
            Kind::Nothing(0) => "it is empty, and would be read as left out",
            Kind::Nothing(_) => "it is `Some` of nothing, and would be read as `None`",
            Kind::LeftOut => "it is left out, and would be read as present",
            Kind::Entries(_) => "a flattened entry that it lacks would be read as present",
        })
    }
}

/// Replaces `blanks` by those of `value`. A value that fails to serialize has those up to its failure.
pub(super) fn find_blanks(value: &impl Serialize, blanks: &mut Vec<Blank>) {
    blanks.clear();
    let _ = value.serialize(Finder { blanks, field: "value", somes: 0, entries: None });
}

struct Finder<'a> {
    blanks: &'a mut Vec<Blank>,
    field: &'static str,
    somes: usize,
    /// The entries so far, in a map whose length is not known.
    entries: Option<usize>,
}

type Done = Result<(), fmt::Error>;

impl Finder<'_> {
    fn note(&mut self, field: &'static str, kind: Kind) -> Done {
        self.blanks.push(Blank { field, kind });
        Ok(())
    }

    fn enter<T: Serialize + ?Sized>(&mut self, field: &'static str, part: &T) -> Done {
        part.serialize(Finder { blanks: self.blanks, field, somes: 0, entries: None })
    }
}

macro_rules! methods {
    ($($($method:ident($($argument:ty),*))+ -> $output:ty = $result:expr;)*) => {$($(
        fn $method(self, $(_: $argument),*) -> Result<$output, fmt::Error> {
            Ok(self).map($result)
        }
    )+)*};
}

impl Serializer for Finder<'_> {
    type Ok = ();
    type Error = fmt::Error;
    type SerializeSeq = Self;
    type SerializeTuple = Self;
    type SerializeTupleStruct = Self;
    type SerializeTupleVariant = Self;
    type SerializeMap = Self;
    type SerializeStruct = Self;
    type SerializeStructVariant = Self;

    methods! {
        serialize_bool(bool) serialize_char(char) serialize_str(&str) serialize_bytes(&[u8])
        serialize_i8(i8) serialize_i16(i16) serialize_i32(i32) serialize_i64(i64)
        serialize_u8(u8) serialize_u16(u16) serialize_u32(u32) serialize_u64(u64)
        serialize_f32(f32) serialize_f64(f64) serialize_unit_variant(&str, u32, &str) -> () = |_| ();

        serialize_seq(Option<usize>) serialize_tuple(usize) serialize_tuple_struct(&str, usize)
        serialize_tuple_variant(&str, u32, &str, usize) serialize_struct(&str, usize)
        serialize_struct_variant(&str, u32, &str, usize) -> Self = std::convert::identity;
    }

    fn collect_str<T: fmt::Display + ?Sized>(self, _: &T) -> Done {
        Ok(())
    }

    fn serialize_none(mut self) -> Done {
        self.note(self.field, Kind::Nothing(self.somes))
    }

    fn serialize_unit(self) -> Done {
        self.serialize_none()
    }

    fn serialize_unit_struct(self, _: &str) -> Done {
        self.serialize_none()
    }

    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Done {
        value.serialize(Self { somes: self.somes + 1, ..self })
    }

    fn serialize_newtype_struct<T: Serialize + ?Sized>(self, _: &str, value: &T) -> Done {
        value.serialize(self)
    }

    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        mut self,
        _: &str,
        _: u32,
        variant: &'static str,
        value: &T,
    ) -> Done {
        self.enter(variant, value)
    }

    fn serialize_map(self, length: Option<usize>) -> Result<Self, fmt::Error> {
        Ok(Self { entries: length.is_none().then_some(0), ..self })
    }
}

macro_rules! compounds {
    ($($compound:ident { $($methods:tt)* })*) => {$(
        impl ser::$compound for Finder<'_> {
            type Ok = ();
            type Error = fmt::Error;
            compounds!($($methods)*);

            fn end(mut self) -> Done {
                self.entries.map_or(Ok(()), |count| self.note(self.field, Kind::Entries(count)))
            }
        }
    )*};
    (unnamed $method:ident) => {
        fn $method<T: Serialize + ?Sized>(&mut self, part: &T) -> Done {
            self.enter(self.field, part)
        }
    };
    (named) => {
        fn serialize_field<T: Serialize + ?Sized>(&mut self, name: &'static str, part: &T) -> Done {
            self.enter(name, part)
        }

        fn skip_field(&mut self, name: &'static str) -> Done {
            self.note(name, Kind::LeftOut)
        }
    };
    (entries) => {
        compounds!(unnamed serialize_key);

        fn serialize_value<T: Serialize + ?Sized>(&mut self, part: &T) -> Done {
            self.entries = self.entries.map(|count| count + 1);
            self.enter(self.field, part)
        }
    };
}

compounds! {
    SerializeSeq { unnamed serialize_element }
    SerializeTuple { unnamed serialize_element }
    SerializeTupleStruct { unnamed serialize_field }
    SerializeTupleVariant { unnamed serialize_field }
    SerializeStruct { named }
    SerializeStructVariant { named }
    SerializeMap { entries }
}
