//! Arrow's formatting of values, with zoned times by our own [rules](super::zone).

use std::fmt::Write;

use arrow::array::{Array, ArrayRef};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, TimeUnit};
use arrow::error::ArrowError;
use arrow::util::display::{
    ArrayFormatter, ArrayFormatterFactory, DisplayIndex, FormatOptions, FormatResult,
};

use super::codes::Scalar;
use super::zone::Zone;

const OPTIONS: FormatOptions<'_> = FormatOptions::new().with_null("null").with_display_error(true);

pub(crate) fn formatter(column: &ArrayRef) -> Result<ArrayFormatter<'_>, ArrowError> {
    let options = OPTIONS.with_formatter_factory(Some(&ZonedTimes));
    let own = ZonedTimes.create_array_formatter(column, &options, None)?;
    own.map_or_else(|| ArrayFormatter::try_new(column, &options), Ok)
}

#[derive(Debug)]
struct ZonedTimes;

impl ArrayFormatterFactory for ZonedTimes {
    fn create_array_formatter<'a>(
        &self,
        times: &'a dyn Array,
        _: &FormatOptions<'a>,
        _: Option<&'a Field>,
    ) -> Result<Option<ArrayFormatter<'a>>, ArrowError> {
        let DataType::Timestamp(unit, Some(name)) = times.data_type() else { return Ok(None) };
        // With an offset beside it, a time in UTC is no less true.
        let zone = Zone::new(name, None).unwrap_or(Zone::Fixed(0));
        Ok(Some(ArrayFormatter::new(Box::new(InZone { times, unit: *unit, zone }), true)))
    }
}

struct InZone<'a> {
    times: &'a dyn Array,
    unit: TimeUnit,
    zone: Zone,
}

impl DisplayIndex for InZone<'_> {
    fn write(&self, row: usize, out: &mut dyn Write) -> FormatResult {
        let time = self.times.slice(row, 1);
        let ticks = Scalar::Signed(8).integer(Scalar::Signed(8).encode(&time)[0]);
        let second = ticks.div_euclid(1000_i128.pow(self.unit as u32));
        let minutes = self.zone.ahead_at(second as i64) / 60;
        let sign = if minutes < 0 { '-' } else { '+' };
        let offset = format!("{sign}{:02}:{:02}", minutes.abs() / 60, minutes.abs() % 60);
        let time = cast(&time, &DataType::Timestamp(self.unit, Some(offset.into())))?;
        Ok(write!(out, "{}", ArrayFormatter::try_new(&time, &OPTIONS)?.value(0))?)
    }
}
