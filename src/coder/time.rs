//! Coders of times and durations, which Arrow stores as a count of some unit.

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{DataType, Field, TimeUnit};
use chrono::{DateTime, NaiveDateTime, NaiveTime, TimeDelta, Timelike, Utc};

pub(crate) use self::sealed::Counted;
use super::refs::{Refs, convert_all};
use super::wire::{Context, WireReader};
use super::{Coder, CoderRef, VarLongCoder, debug_by_name, encode_by_iterator, required_field};
use crate::column::Scalar;
use crate::error::{Error, Result};

const SECOND: i128 = 1_000_000_000;

/// chrono's `DateTime<Utc>`, `NaiveDateTime`, `NaiveTime` and `TimeDelta`, and the standard
/// `SystemTime` and `Duration`.
pub trait Temporal: Counted {}

mod sealed {
    use super::{DataType, SECOND, TimeUnit, fmt};

    pub trait Counted: fmt::Debug + Sized + 'static {
        fn data_type(unit: TimeUnit) -> DataType;
        /// The nanoseconds since the type's zero, or `None` for a leap second.
        fn nanos(&self) -> Option<i128>;
        fn from_parts(seconds: i64, nanos: u32) -> Option<Self>;

        fn from_nanos_wide(nanos: i128) -> Option<Self> {
            Self::from_parts(
                nanos.div_euclid(SECOND).try_into().ok()?,
                nanos.rem_euclid(SECOND) as u32,
            )
        }
    }
}

macro_rules! temporal {
    ($($time:ty: $data_type:expr, $nanos:expr, $from_parts:expr;)*) => {$(
        impl Temporal for $time {}

        impl Counted for $time {
            fn data_type(unit: TimeUnit) -> DataType {
                $data_type(unit)
            }

            fn nanos(&self) -> Option<i128> {
                let nanos: fn(&Self) -> Option<i128> = $nanos;
                nanos(self)
            }

            fn from_parts(seconds: i64, nanos: u32) -> Option<Self> {
                let from_parts: fn(i64, u32) -> Option<Self> = $from_parts;
                from_parts(seconds, nanos)
            }
        }
    )*};
}

fn joined(seconds: i64, nanos: u32) -> Option<i128> {
    (i128::from(nanos) < SECOND).then(|| i128::from(seconds) * SECOND + i128::from(nanos))
}

fn in_utc(unit: TimeUnit) -> DataType {
    DataType::Timestamp(unit, Some("+00:00".into()))
}

fn time_of_day(unit: TimeUnit) -> DataType {
    if unit <= TimeUnit::Millisecond { DataType::Time32(unit) } else { DataType::Time64(unit) }
}

fn system_time(seconds: i64, nanos: u32) -> Option<SystemTime> {
    let (epoch, away) = (SystemTime::UNIX_EPOCH, Duration::from_secs(seconds.unsigned_abs()));
    let second = if seconds < 0 { epoch.checked_sub(away) } else { epoch.checked_add(away) };
    second?.checked_add(Duration::new(0, nanos))
}

temporal! {
    DateTime<Utc>: in_utc,
        |time| joined(time.timestamp(), time.nanosecond()),
        DateTime::from_timestamp;
    NaiveDateTime: |unit| DataType::Timestamp(unit, None),
        |time| time.and_utc().nanos(),
        |seconds, nanos| Some(DateTime::from_timestamp(seconds, nanos)?.naive_utc());
    NaiveTime: time_of_day,
        |time| joined(time.num_seconds_from_midnight().into(), time.nanosecond()),
        |seconds, nanos| NaiveTime::from_num_seconds_from_midnight_opt(seconds.try_into().ok()?, nanos);
    TimeDelta: DataType::Duration,
        |span| Some(i128::from(span.num_seconds()) * SECOND + i128::from(span.subsec_nanos())),
        TimeDelta::new;
    Duration: DataType::Duration,
        |span| joined(span.as_secs().try_into().ok()?, span.subsec_nanos()),
        |seconds, nanos| Some(Duration::new(seconds.try_into().ok()?, nanos));
    SystemTime: in_utc,
        |time| match time.duration_since(SystemTime::UNIX_EPOCH) {
            Ok(after) => after.nanos(),
            Err(before) => before.duration().nanos().map(|nanos| -nanos),
        },
        system_time;
}

/// The [`Element::__size`](super::Element::__size) of a time.
pub(super) fn size_in_nanos(time: &impl Temporal) -> usize {
    if time.nanos().is_some_and(|nanos| i64::try_from(nanos).is_ok()) { 0 } else { usize::MAX }
}

/// A time or a duration as Arrow's Timestamp, Time or Duration, and as a varint on the wire. It
/// refuses a value that it cannot hold exactly.
///
/// The default is nanoseconds, in which timestamps reach from 1677 to 2262.
///
/// ```
/// use std::time::Duration;
/// use keyfold::arrow::datatypes::TimeUnit;
/// use keyfold::coder::TimeCoder;
/// use keyfold::prelude::*;
///
/// let in_seconds = |waits: [Duration; 1]| Create::of(waits).with_coder(TimeCoder::of(TimeUnit::Second));
/// assert!(Pipeline::new().apply(in_seconds([Duration::from_secs(1 << 40)])).is_ok());
/// assert!(Pipeline::new().apply(in_seconds([Duration::from_millis(1)])).is_err());
/// ```
pub struct TimeCoder<T> {
    unit: TimeUnit,
    time: PhantomData<fn() -> T>,
}

impl<T: Temporal> TimeCoder<T> {
    /// Counts this unit.
    pub fn of(unit: TimeUnit) -> Self {
        Self { unit, time: PhantomData }
    }

    fn per_second(&self) -> i64 {
        match self.unit {
            TimeUnit::Second => 1,
            TimeUnit::Millisecond => 1_000,
            TimeUnit::Microsecond => 1_000_000,
            TimeUnit::Nanosecond => 1_000_000_000,
        }
    }

    fn count(&self, time: &T) -> Result<i64, String> {
        let (nanos, step) = (time.nanos(), i128::from(SECOND as i64 / self.per_second()));
        let count = match step {
            1 => nanos,
            _ => nanos.filter(|nanos| nanos % step == 0).map(|nanos| nanos / step),
        };
        count.and_then(|count| count.try_into().ok()).ok_or_else(|| {
            let data_type = T::data_type(self.unit);
            format!(
                "{time:?} does not fit {data_type}; round it, or use a `TimeCoder` of another unit"
            )
        })
    }

    fn time(&self, count: i64) -> Result<T> {
        let per_second = self.per_second();
        let nanos = count.rem_euclid(per_second) * (SECOND as i64 / per_second);
        T::from_parts(count.div_euclid(per_second), nanos as u32).ok_or_else(|| {
            let (data_type, name) = (T::data_type(self.unit), super::short_type_name::<T>());
            Error::decode(format!("the {data_type} {count} is outside the range of {name}"))
        })
    }

    fn scalar(&self) -> (Scalar, DataType) {
        let data_type = T::data_type(self.unit);
        (Scalar::of(&data_type).expect("times are integers"), data_type)
    }

    fn encode_all<'a>(&self, times: impl Refs<'a, T>) -> Result<ArrayRef> {
        let (scalar, data_type) = self.scalar();
        let codes = convert_all(times, |time| Ok(scalar.code(self.count(time)?.into())))?;
        scalar.decode(&data_type, codes, None)
    }
}

debug_by_name!(TimeCoder<T>);

impl<T: Temporal> Coder for TimeCoder<T> {
    type Value = T;
    encode_by_iterator!();

    fn field(&self) -> Field {
        required_field(T::data_type(self.unit))
    }

    fn decode(&self, array: &ArrayRef, out: &mut Vec<T>) -> Result<()> {
        let (scalar, data_type) = self.scalar();
        super::require_type(array, &data_type, self)?;
        out.reserve(array.len());
        let mut counts = scalar.encode(array).into_iter().map(|code| scalar.integer(code) as i64);
        counts.try_for_each(|count| self.time(count).map(|time| out.push(time)))
    }

    fn verify_deterministic(&self) -> Result<()> {
        Ok(())
    }

    fn is_native(&self) -> bool {
        true
    }

    fn __is_faithful(&self) -> bool {
        self.unit == TimeUnit::Nanosecond
    }

    fn __fitted(&self, column: &DataType) -> Option<CoderRef<T>> {
        use DataType::*;
        let unit = match *column {
            Timestamp(unit, _) | Time32(unit) | Time64(unit) | Duration(unit) => unit,
            Date32 | Date64 => TimeUnit::Millisecond,
            _ => return None,
        };
        self.__is_faithful().then(|| Arc::new(Self::of(unit)) as _)
    }

    fn name(&self) -> String {
        format!("TimeCoder({:?})", self.unit)
    }

    fn write(&self, time: &T, context: Context, out: &mut Vec<u8>) -> Result<()> {
        VarLongCoder.write(&self.count(time).map_err(Error::argument)?, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<T> {
        self.time(VarLongCoder.read(input, context)?)
    }
}
