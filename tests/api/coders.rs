//! Values to arrays and back.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Debug;

use keyfold::arrow::array::ArrayRef;
use keyfold::arrow::datatypes::{DataType, Field};
use keyfold::coder::*;
use keyfold::prelude::*;
use keyfold::testing::assert_that;

use crate::support::*;

#[derive(Element, Clone, Copy, Debug, PartialEq)]
enum Cabin {
    Economy,
    First,
}

#[derive(Element, Clone, Debug, PartialEq)]
struct Seat(u16, char);

#[derive(Element, Clone, Debug, PartialEq)]
struct Booking<T> {
    r#type: Cabin,
    seats: Vec<Seat>,
    extra: Option<T>,
}

fn round_trip<T: Element + PartialEq + Debug>(values: &[T]) -> DataType {
    let coder = CoderRegistry::new().get_coder::<T>().unwrap();
    let array = coder.encode(values).unwrap();
    for start in 0..=values.len() {
        let mut decoded = Vec::new();
        coder.decode(&array.slice(start, values.len() - start), &mut decoded).unwrap();
        assert_eq!(decoded, values[start..]);
    }
    values.iter().for_each(|value| {
        assert_eq!(&coder.parse_bytes(&coder.to_bytes(value).unwrap()).unwrap(), value)
    });
    array.data_type().clone()
}

#[test]
fn default_coders_round_trip_from_any_slice_and_on_the_wire() {
    assert_eq!(round_trip(&[i8::MIN, 0]), DataType::Int8);
    assert_eq!(round_trip(&[i32::MIN, -1]), DataType::Int32);
    assert_eq!(round_trip(&[u64::MAX, 0]), DataType::UInt64);
    assert_eq!(round_trip(&[1.5_f32]), DataType::Float32);
    assert_eq!(round_trip(&[vec![0_u8, 255], vec![]]), DataType::Binary);
    assert_eq!(round_trip(&[(), ()]), DataType::Null);
    round_trip(&[(true, "光".to_owned(), Timestamp::MIN), (false, String::new(), Timestamp::MAX)]);
    round_trip(&[vec![Some(vec![1_i64]), None], vec![]]);
    round_trip(&[BTreeMap::from([(1, "a".to_owned())]), BTreeMap::new()]);
    round_trip(&[HashMap::from([("a".to_owned(), Some(1.0)), ("b".to_owned(), None)])]);
    round_trip(&[BTreeSet::from([3_usize, 1])]);
    let booking = |cabin, extra| Booking { r#type: cabin, seats: vec![Seat(12, 'é')], extra };
    round_trip(&[booking(Cabin::First, Some(1_i64)), booking(Cabin::Economy, None)]);
}

#[test]
fn derived_and_dictionary_types_serve_as_keys_and_values() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    let booking = |cabin| Booking { r#type: cabin, seats: vec![Seat(1, 'a')], extra: Some(cabin) };
    let bookings =
        [Cabin::First, Cabin::Economy, Cabin::First].map(|cabin| (booking(cabin), cabin));
    let firsts = pipeline
        .apply(Create::of(bookings.clone()))?
        .apply(Combine::per_key((Count, Last)).with_hot_keys(|_: &Booking<Cabin>| 2))?;
    assert_that(&firsts).contains_in_any_order([
        (booking(Cabin::First), (2_i64, Cabin::First)),
        (booking(Cabin::Economy), (1, Cabin::Economy)),
    ])?;
    let words = pipeline.apply(
        Create::of([("a", "y"), ("a", "x")])
            .with_coder(KvCoder::of(DictionaryCoder, DictionaryCoder)),
    )?;
    let least = words.apply(Combine::per_key((Min, ToList)))?;
    assert!(matches!(least.schema().field(0).data_type(), DataType::Dictionary(..)));
    assert_that(&least).contains_in_any_order([("a", ("x", vec!["y", "x"]))])
}

#[test]
fn built_ins_do_not_read_through_a_coder_that_is_not_native() -> keyfold::Result<()> {
    let negated = MappedCoder::of(VarLongCoder, |value: &i64| -value, |value| Ok(-value));
    let values =
        Pipeline::new().apply(Create::of_coded((1..=3000).collect::<Vec<i64>>(), negated))?;
    let results =
        values.apply(Combine::globally((Sum, Max, Median, Top::of(1), First, Sum.exact())))?;
    assert_eq!(results.collect()?, [(4_501_500, 3000, 1500.5, vec![3000], 1, 4_501_500)]);
    Ok(())
}

#[test]
fn keys_need_a_deterministic_pair_coder() -> keyfold::Result<()> {
    let pipeline = Pipeline::new();
    refused!(
        pipeline.apply(Create::of([((1, 0.5), 1)]))?.apply(Combine::per_key(Sum)),
        NondeterministicCoder
    );
    refused!(
        pipeline.apply(Create::of([(BTreeMap::from([(1, 1)]), 1)]))?.apply(GroupByKey::create()),
        NondeterministicCoder
    );
    let packed = MappedCoder::of(VarIntCoder, |pair: &(i32, i32)| pair.0, |key| Ok((key, 0)));
    refused!(
        pipeline.apply(Create::of_coded([(1, 0)], packed))?.apply(Combine::per_key(Sum)),
        InvalidArgument,
        "KvCoder"
    );
    refused!(VarLongCoder.decode(&texts(["a"]), &mut Vec::new()), Decode, "Utf8");
    Ok(())
}

#[test]
fn types_that_contain_each_other_are_refused() {
    #[derive(Element)]
    struct Hen(Vec<Egg>);
    #[derive(Element)]
    struct Egg(Vec<Hen>);
    refused!(Pipeline::new().apply(Create::of([Hen(vec![])])), TooLarge, "contains itself");
}

/// Gives these arrays, and these many values back, whatever it is asked.
struct Faulty(ArrayRef, usize);

impl Coder for Faulty {
    type Value = i64;

    fn field(&self) -> Field {
        Field::new("value", DataType::Int64, false)
    }
    fn encode(&self, _: &[i64]) -> keyfold::Result<ArrayRef> {
        Ok(self.0.clone())
    }
    fn decode(&self, _: &ArrayRef, out: &mut Vec<i64>) -> keyfold::Result<()> {
        out.extend(vec![7; self.1]);
        Ok(())
    }
    fn verify_deterministic(&self) -> keyfold::Result<()> {
        Ok(())
    }
}

#[test]
fn a_users_coder_is_held_to_its_word() {
    let through = |array, count| {
        let coder = KvCoder::of(Faulty(array, count), VoidCoder);
        Pipeline::new().apply(Create::of_coded([(7, ())], coder))?.collect()
    };
    assert_eq!(through(ints([7]), 1).unwrap(), [(7, ())]);
    refused!(through(ints([7, 7]), 1), SchemaMismatch, "2 rows of 1");
    refused!(through(texts(["7"]), 1), SchemaMismatch, "declares Int64");
    refused!(through(ints([None]), 1), SchemaMismatch, "no nulls");
    refused!(through(ints([7]), 0), Decode, "one value for each");
}
