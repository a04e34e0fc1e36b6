//! The default coders of the types that Beam has no coder for.

use std::any::Any;
use std::borrow::Cow;
use std::marker::PhantomData;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::ArrayRef;
use arrow::datatypes::Field;
use arrow::datatypes::TimeUnit::Nanosecond;
use chrono::{DateTime, FixedOffset, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};

use super::decimal::{DecimalCoder, PRECISION};
use super::element::{Element, IntoElement, default_coders, plain_by_clone};
use super::fixed_list::ArrayCoder;
use super::plain::Plain;
use super::primitive::{BigEndianShortCoder, DaysCoder, UInt32Coder};
use super::record::{Members, RecordCoder};
use super::same::Same;
use super::text::{ByteArrayCoder, FixedBytesCoder, TextCoder, fixed_bytes};
use super::time::{TimeCoder, size_in_nanos};
use super::{Coder, CoderRef, CoderRegistry, MappedCoder};
use crate::error::{Error, Result};

default_coders! {
    i128 => DecimalCoder::default();
        |&n| if n.unsigned_abs() < 10_u128.pow(PRECISION.into()) { 0 } else { usize::MAX },
    Box<str> => TextCoder(PhantomData); |text| text.len(),
    Arc<str> => TextCoder(PhantomData); |text| text.len(),
    Duration => TimeCoder::of(Nanosecond); size_in_nanos,
    SystemTime => TimeCoder::of(Nanosecond); size_in_nanos,
    DateTime<Utc> => TimeCoder::of(Nanosecond); size_in_nanos,
    NaiveDateTime => TimeCoder::of(Nanosecond); size_in_nanos,
    NaiveTime => TimeCoder::of(Nanosecond); size_in_nanos,
    TimeDelta => TimeCoder::of(Nanosecond); size_in_nanos,
    DateTime<FixedOffset> => OffsetTimeCoder::new(),
    NaiveDate => MappedCoder::of(DaysCoder, NaiveDate::to_epoch_days, date).native(),
    Ipv4Addr => MappedCoder::of(UInt32Coder, |ip: &Ipv4Addr| ip.to_bits(), |bits| Ok(bits.into())).native(),
    Ipv6Addr => MappedCoder::of(FixedBytesCoder, Ipv6Addr::octets, |bytes| Ok(bytes.into())).native(),
    IpAddr => MappedCoder::of(ByteArrayCoder, ip_bytes, ip_address).faithful(),
}

#[cfg(feature = "rust_decimal")]
default_coders! {
    rust_decimal::Decimal => DecimalCoder::default(),
}

#[cfg(feature = "uuid")]
default_coders! {
    uuid::Uuid => MappedCoder::of(
        FixedBytesCoder,
        |id: &uuid::Uuid| id.into_bytes(),
        |bytes| Ok(uuid::Uuid::from_bytes(bytes)),
    ).with_extension("arrow.uuid").native(),
}

impl Element for Cow<'static, str> {
    plain_by_clone!(TextCoder(PhantomData); |text| text.len());
}

impl IntoElement for Cow<'_, str> {
    type Element = Cow<'static, str>;

    fn into_element(self) -> Self::Element {
        self.into_owned().into()
    }
}

/// A fixed-size list, but for `[u8; N]`, which is fixed-size binary.
impl<T: Element, const N: usize> Element for [T; N] {
    fn coder(registry: &CoderRegistry) -> Result<CoderRef<Self>> {
        let bytes: CoderRef<[u8; N]> = Arc::new(FixedBytesCoder);
        match (&bytes as &dyn Any).downcast_ref::<CoderRef<Self>>() {
            Some(bytes) => Ok(bytes.clone()),
            None => Ok(Arc::new(ArrayCoder::of(registry.get_coder::<T>()?))),
        }
    }

    fn __plain(depth: usize) -> Option<Plain<Self>> {
        Plain::of_members(T::__plain(depth).is_some())
    }

    #[inline]
    fn __copy(&self) -> Self {
        self.each_ref().map(T::__copy)
    }

    #[inline]
    fn __size(&self) -> usize {
        self.iter().map(T::__size).fold(0, usize::saturating_add)
    }
}

impl<T: IntoElement, const N: usize> IntoElement for [T; N] {
    type Element = [T::Element; N];

    fn into_element(self) -> Self::Element {
        self.map(T::into_element)
    }

    fn __same() -> Option<Same<Self, Self::Element>> {
        Same::of_members(T::__same().is_some())
    }
}

fn date(days: i32) -> Result<NaiveDate> {
    let refuse = || Error::decode(format!("day {days} is outside the range of NaiveDate"));
    NaiveDate::from_epoch_days(days).ok_or_else(refuse)
}

fn ip_bytes(address: &IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

fn ip_address(bytes: Vec<u8>) -> Result<IpAddr> {
    fixed_bytes::<4>(&bytes)
        .map(IpAddr::from)
        .or_else(|_| fixed_bytes::<16>(&bytes).map(IpAddr::from))
}

/// Arrow's canonical timestamp with an offset.
struct OffsetTimeCoder(MappedCoder<DateTime<FixedOffset>, (DateTime<Utc>, i16)>);

impl OffsetTimeCoder {
    fn new() -> Self {
        let members = Members::default()
            .with("timestamp", Arc::new(TimeCoder::<DateTime<Utc>>::of(Nanosecond)))
            .with("offset_minutes", Arc::new(BigEndianShortCoder));
        let split = |time: &DateTime<FixedOffset>| match time.offset().local_minus_utc() {
            seconds if seconds % 60 == 0 => Ok((time.to_utc(), (seconds / 60) as i16)),
            _ => Err(format!("the offset of {time:?} is not in whole minutes")),
        };
        let join = |(time, minutes): (DateTime<Utc>, i16)| {
            let offset = FixedOffset::east_opt(60 * i32::from(minutes));
            let refuse = || Error::decode(format!("{minutes} minutes is no offset from UTC"));
            Ok(time.with_timezone(&offset.ok_or_else(refuse)?))
        };
        let coder = MappedCoder::partial(RecordCoder::new(members), split, join);
        Self(coder.with_extension("arrow.timestamp_with_offset"))
    }
}

impl Coder for OffsetTimeCoder {
    type Value = DateTime<FixedOffset>;

    fn field(&self) -> Field {
        self.0.field()
    }

    fn encode(&self, times: &[Self::Value]) -> Result<ArrayRef> {
        self.0.encode(times)
    }

    fn encode_refs(&self, times: &[&Self::Value]) -> Result<ArrayRef> {
        self.0.encode_refs(times)
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<Self::Value>) -> Result<()> {
        self.0.decode(array, out)
    }

    fn verify_deterministic(&self) -> Result<()> {
        Err(Error::nondeterministic("equal times may differ in their offsets; key by `to_utc()`"))
    }
}
