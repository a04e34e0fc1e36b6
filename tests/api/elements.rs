//! The values that people have: times, decimals, addresses, and what the derive can be told.

use std::borrow::Cow;
use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt::Debug;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use keyfold::arrow::array::{
    ArrayRef, Date64Array, Decimal128Array, DurationSecondArray, Time32SecondArray,
    TimestampMicrosecondArray, TimestampSecondArray,
};
use keyfold::arrow::datatypes::TimeUnit;
use keyfold::coder::{IntoElement, MappedCoder, StringUtf8Coder, TimeCoder};
use keyfold::combine::Ordered;
use keyfold::prelude::*;

use crate::support::*;

/// Checks ascending values: their type, the way back, and their use as keys and as extremes.
#[track_caller]
fn check<T>(ascending: [T; 2], data_type: &str)
where
    T: Element + IntoElement<Element = T> + Ordered + Clone + Debug + PartialEq,
{
    let values = Pipeline::new().apply(Create::of(&ascending)).unwrap();
    assert_eq!(values.schema().field(0).data_type().to_string(), data_type);
    assert_eq!(values.collect().unwrap(), ascending);
    let coder = values.get_coder();
    assert_eq!(coder.parse_bytes(&coder.to_bytes(&ascending[0]).unwrap()).unwrap(), ascending[0]);
    let extremes = values.apply(Combine::globally((Min, Max))).unwrap();
    assert_eq!(extremes.collect().unwrap(), [ascending.clone().into()]);
    let keyed = values.apply(WithKeys::of(|value: &T| Some(value.clone()))).unwrap();
    let firsts = keyed.apply(Combine::per_key(First)).unwrap().collect().unwrap();
    assert!(firsts.len() == 2 && firsts.into_iter().all(|(key, value)| key == Some(value)));
}

fn parsed<T: std::str::FromStr<Err: Debug>, const N: usize>(texts: [&str; N]) -> [T; N] {
    texts.map(|text| text.parse().unwrap())
}

#[test]
fn each_type_has_the_arrow_type_that_others_expect() {
    let utc = r#"Timestamp(ns, "+00:00")"#;
    check::<NaiveDate>([NaiveDate::MIN, NaiveDate::MAX], "Date32");
    check::<NaiveTime>(parsed(["00:00:00.000000001", "23:59:59"]), "Time64(ns)");
    check::<NaiveDateTime>(
        parsed(["1969-12-31T23:59:59.5", "2026-01-01T00:00:00"]),
        "Timestamp(ns)",
    );
    check::<DateTime<Utc>>(parsed(["1700-01-01T00:00:00.25Z", "2262-01-01T00:00:00Z"]), utc);
    check([SystemTime::UNIX_EPOCH - ms(1500), SystemTime::now()], utc);
    check([Duration::ZERO, Duration::new(5, 1)], "Duration(ns)");
    check([TimeDelta::milliseconds(-1500), TimeDelta::days(3)], "Duration(ns)");
    check([1 - 10_i128.pow(38), 1 << 100], "Decimal128(38, 0)");
    check([[0_u8, 255, 0], [1, 0, 0]], "FixedSizeBinary(3)");
    check::<Box<str>>(["".into(), "é".into()], "Utf8");
    check::<Arc<str>>(["a".into(), "b".into()], "Utf8");
    check([Cow::Borrowed("a"), Cow::Owned("b".to_owned())], "Utf8");
    check::<Ipv4Addr>(parsed(["9.0.0.1", "200.0.0.0"]), "UInt32");
    check::<Ipv6Addr>(parsed(["::1", "fe80::"]), "FixedSizeBinary(16)");
    check::<IpAddr>(parsed(["200.0.0.1", "::ffff:1.2.3.4"]), "Binary");
    check([uuid::Uuid::nil(), uuid::Uuid::max()], "FixedSizeBinary(16)");
    check::<rust_decimal::Decimal>(
        parsed(["-0.000000000000000001", "98765432109876543210.50"]),
        "Decimal128(38, 18)",
    );
}

#[test]
fn canonical_extensions_are_named() -> keyfold::Result<()> {
    let times: [Option<DateTime<FixedOffset>>; 1] = parsed(["2026-03-01T09:00:00+05:30"]).map(Some);
    let all = Pipeline::new().apply(Create::of(times))?;
    assert_eq!(all.schema().field(0).extension_type_name(), Some("arrow.timestamp_with_offset"));
    assert_eq!(format!("{:?}", all.collect()?), format!("{times:?}"));
    refused!(
        all.apply(WithKeys::of(|time: &Option<_>| *time))?.apply(Combine::per_key(Count)),
        NondeterministicCoder
    );
    {
        let ids = Pipeline::new().apply(Create::of([(uuid::Uuid::max(), 1)]))?;
        let counts = ids.apply(Combine::per_key(Count))?.to_batches()?;
        assert_eq!(counts[0].schema().field(0).extension_type_name(), Some("arrow.uuid"));
    }
    Ok(())
}

#[derive(Clone, Debug, Element, PartialEq)]
struct Lease {
    from: NaiveDate,
    until: Option<NaiveDateTime>,
}

#[test]
fn a_value_that_does_not_fit_is_refused_by_row_and_field() -> keyfold::Result<()> {
    let [far] = parsed(["9999-12-31T00:00:00"]);
    let leases = [None, None, Some(far)].map(|until| Lease { from: NaiveDate::MIN, until });
    let pipeline = Pipeline::new();
    refused!(
        pipeline.apply(Create::of(&leases)),
        InvalidRow,
        "row 2, field \"until\"",
        "9999-12-31"
    );
    refused!(pipeline.apply(Create::shared(leases.to_vec()))?.collect(), InvalidRow, "row 2,");
    refused!(
        pipeline.apply(Create::of([vec![0, 0], vec![], vec![i128::MAX]])),
        InvalidRow,
        "row 2,"
    );
    refused!(
        pipeline.apply(Create::of(parsed::<NaiveTime, 1>(["23:59:60"]))),
        InvalidRow,
        "23:59:60"
    );
    refused!(pipeline.apply(Create::of([Duration::MAX])), InvalidRow, "does not fit");
    let map = BTreeMap::from([(1, Duration::ZERO), (2, Duration::ZERO), (3, Duration::MAX)]);
    refused!(pipeline.apply(Create::of([BTreeMap::new(), map])), InvalidRow, "row 1,");
    let pairs = [[Duration::ZERO; 2], [Duration::ZERO, Duration::MAX]];
    refused!(pipeline.apply(Create::of(pairs)), InvalidRow, "row 1,");
    pipeline.get_coder_registry().register_coder(TimeCoder::<NaiveDateTime>::of(TimeUnit::Second));
    assert_eq!(pipeline.apply(Create::of(&leases))?.collect()?, leases);
    Ok(())
}

fn read<T: Element>(column: ArrayRef) -> keyfold::Result<Vec<T>> {
    let batch = table([("v", column)]);
    Pipeline::new().apply(Create::from_batches(batch.schema(), [batch]).with_type::<T>())?.collect()
}

fn decimals(digits: Vec<i128>, scale: i8) -> ArrayRef {
    array(Decimal128Array::from(digits).with_precision_and_scale(30, scale).unwrap())
}

#[test]
fn columns_are_read_wherever_no_value_changes() -> keyfold::Result<()> {
    let far = array(TimestampMicrosecondArray::from(vec![None, Some(253_402_214_400_000_000)]));
    let batch = table([("until", far), ("from", array(Date64Array::from(vec![0, 86_400_000])))]);
    let leases = Create::from_batches(batch.schema(), [batch]).with_type::<Lease>();
    let ([from], [until]) = (parsed(["1970-01-02"]), parsed(["9999-12-31T00:00:00"]));
    assert_eq!(Pipeline::new().apply(leases)?.collect()?[1], Lease { from, until: Some(until) });

    let seconds = |all: [i64; 2]| TimestampSecondArray::from(all.to_vec());
    let zoned = || array(seconds([0, 60]).with_timezone("+02:00"));
    assert_eq!(read::<DateTime<Utc>>(zoned())?[1].timestamp(), 60);
    assert_eq!(read::<SystemTime>(zoned())?[1], SystemTime::UNIX_EPOCH + ms(60_000));
    refused!(read::<NaiveDateTime>(zoned()), UnsupportedType, "+02:00");
    assert_eq!(read::<NaiveDate>(array(seconds([0, 86_400])))?[1], from);
    refused!(read::<NaiveDate>(array(seconds([0, 60]))), InvalidRow, "row 1");
    assert_eq!(read::<NaiveDateTime>(array(Date64Array::from(vec![86_400_000])))?, [from.into()]);
    assert_eq!(read::<NaiveTime>(array(Time32SecondArray::from(vec![61])))?, parsed(["00:01:01"]));
    refused!(read::<Duration>(array(DurationSecondArray::from(vec![-1]))), Decode, "-1");
    let micros = |all: [i64; 2]| array(TimestampMicrosecondArray::from(all.to_vec()));
    assert_eq!(read::<Timestamp>(micros([0, 2000]))?[1].millis(), 2);
    refused!(read::<Timestamp>(micros([0, 2001])), InvalidRow, "row 1");

    assert_eq!(read::<i128>(decimals(vec![700], 2))?, [7]);
    assert_eq!(read::<i128>(ints([i64::MIN]))?, [i64::MIN.into()]);
    refused!(read::<i64>(decimals(vec![700, 750], 2)), InvalidRow, "row 1", "7.50");
    {
        use rust_decimal::Decimal;
        assert_eq!(read::<Decimal>(decimals(vec![750], 2))?[0].to_string(), "7.50");
        assert_eq!(read::<Decimal>(decimals(vec![1], 25))?, [Decimal::new(1, 25)]);
        assert_eq!(read::<Decimal>(decimals(vec![3], -2))?, [300.into()]);
        refused!(read::<Decimal>(decimals(vec![1], 30)), Decode, "1e-30");
    }
    Ok(())
}

#[derive(Debug, Element, PartialEq)]
struct Upload {
    #[element(rename = "file name", coder = MappedCoder::of(
        StringUtf8Coder,
        |path: &PathBuf| path.display().to_string(),
        |text| Ok(text.into()),
    ))]
    path: PathBuf,
    #[element(skip)]
    tries: Cell<u8>,
    #[element(coder = TimeCoder::of(TimeUnit::Second))]
    took: Duration,
}

#[test]
fn fields_are_renamed_skipped_and_given_coders() -> keyfold::Result<()> {
    let upload = |tries| Upload { path: "a/b".into(), tries: Cell::new(tries), took: ms(2000) };
    let uploads = Pipeline::new().apply(Create::of([upload(3)]))?;
    assert!(uploads.get_pipeline().to_string().contains("(file name: Utf8, took: Duration(s))"));
    assert_eq!(uploads.collect()?, [upload(0)]);
    let again = uploads.apply(Map::of(move |_| upload(4)))?;
    assert_eq!(again.apply(Map::of(|upload: Upload| upload.tries.get()))?.collect()?, [0]);
    Ok(())
}

#[derive(Clone, Debug, Element, PartialEq, Eq, PartialOrd, Ord)]
enum Event<T> {
    Idle,
    #[element(rename = "click")]
    Click {
        at: NaiveDate,
        target: Option<String>,
    },
    Scroll(T, Vec<T>),
}

#[test]
fn enums_with_data_are_values_and_keys() -> keyfold::Result<()> {
    let click =
        |target: Option<&str>| Event::Click { at: NaiveDate::MAX, target: target.map(Into::into) };
    let kinds = [Event::Idle, click(None), click(Some("a")), Event::Scroll(1_i32, vec![2, 3])];
    let events: Vec<_> = [3, 1, 0, 2, 1, 3, 3].map(|kind| kinds[kind].clone()).into();
    let all = Pipeline::new().apply(Create::of(&events))?;
    assert!(
        all.schema().fields().iter().map(|field| field.name()).eq(["variant", "click", "Scroll"])
    );
    let sliced = all.to_batches()?[0].slice(1, 6);
    let read = Pipeline::new()
        .apply(Create::from_batches(all.schema(), [sliced]).with_type::<Event<i32>>())?;
    assert_eq!(read.collect()?, events[1..]);
    let mut counts =
        all.apply(WithKeys::of(Event::clone))?.apply(Combine::per_key(Count))?.collect()?;
    counts.sort();
    assert_eq!(counts, Vec::from_iter(kinds.clone().into_iter().zip([1, 2, 1, 3])));
    assert_eq!(all.apply(Combine::globally(ToList))?.collect()?, [events]);
    assert_eq!(all.get_coder().parse_bytes(&all.get_coder().to_bytes(&kinds[3])?)?, kinds[3]);
    Ok(())
}
