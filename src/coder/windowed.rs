//! Coders of windows, panes, and values that carry them.

use std::sync::Arc;

use super::primitive::UInt8Coder;
use super::record::{Members, RecordCoder, record};
use super::wire::{Context, WireReader, write_varint};
use super::{
    Coder, CoderRef, InstantCoder, KvCoder, ListCoder, MappedCoder, VarLongCoder, VoidCoder,
    debug_by_name, delegate_arrays,
};
use crate::error::{Error, Result};
use crate::window::{
    GlobalWindow, IntervalWindow, PaneInfo, Timestamp, TimestampedValue, Timing, WindowedValue,
};

/// [`GlobalWindow`] as Null, which takes no bytes.
#[derive(Clone, Copy, Debug, Default)]
pub struct GlobalWindowCoder;

impl GlobalWindowCoder {
    fn arrays() -> impl Coder<Value = GlobalWindow> {
        MappedCoder::of(VoidCoder, |_| (), |()| Ok(GlobalWindow))
    }
}

impl Coder for GlobalWindowCoder {
    type Value = GlobalWindow;
    delegate_arrays!(self => Self::arrays());

    fn write(&self, _: &GlobalWindow, _: Context, _: &mut Vec<u8>) -> Result<()> {
        Ok(())
    }

    fn read(&self, _: &mut WireReader<'_>, _: Context) -> Result<GlobalWindow> {
        Ok(GlobalWindow)
    }
}

/// [`IntervalWindow`] as a Struct of `start` and `end`.
#[derive(Clone, Copy, Debug, Default)]
pub struct IntervalWindowCoder;

impl IntervalWindowCoder {
    fn arrays() -> impl Coder<Value = IntervalWindow> {
        let instant: CoderRef<Timestamp> = Arc::new(InstantCoder);
        let bounds = Members::default().with("start", instant.clone()).with("end", instant);
        MappedCoder::of(
            RecordCoder::<(Timestamp, Timestamp)>::new(bounds),
            |window: &IntervalWindow| (window.start(), window.end()),
            |(start, end)| Ok(IntervalWindow::new(start, end)),
        )
    }
}

impl Coder for IntervalWindowCoder {
    type Value = IntervalWindow;
    delegate_arrays!(self => Self::arrays());

    fn write(&self, window: &IntervalWindow, context: Context, out: &mut Vec<u8>) -> Result<()> {
        let span = window.end().millis().checked_sub(window.start().millis());
        let span = span.filter(|&span| span >= 0);
        let span = span.ok_or_else(|| Error::argument(format!("{window:?} has no valid span")))?;
        InstantCoder.write(&window.end(), context, out)?;
        write_varint(span as u64, out);
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<IntervalWindow> {
        let end = InstantCoder.read(input, context)?;
        let span = i64::try_from(input.varint()?).ok();
        let start = span.and_then(|span| end.millis().checked_sub(span));
        let start = start.ok_or_else(|| Error::decode("a window's span is out of range"))?;
        Ok(IntervalWindow::new(start, end))
    }
}

/// The timings, in the order of their two bits in a pane's first byte.
const TIMINGS: [Timing; 4] = [Timing::Early, Timing::OnTime, Timing::Late, Timing::Unknown];

struct PaneCoder;

impl PaneCoder {
    fn flags(pane: &PaneInfo) -> u8 {
        let timing = TIMINGS.iter().take_while(|&&timing| timing != pane.timing()).count() as u8;
        u8::from(pane.is_first()) | u8::from(pane.is_last()) << 1 | timing << 2
    }

    fn pane(flags: u8, index: i64, on_time_index: i64) -> PaneInfo {
        let timing = TIMINGS[usize::from(flags >> 2 & 3)];
        PaneInfo::new(flags & 1 != 0, flags & 2 != 0, timing, index, on_time_index)
    }

    /// The on-time index of a pane that does not spell it out.
    fn implied_on_time_index(flags: u8, index: i64) -> i64 {
        if TIMINGS[usize::from(flags >> 2 & 3)] == Timing::Early { -1 } else { index }
    }

    fn arrays() -> impl Coder<Value = PaneInfo> {
        MappedCoder::of(
            KvCoder::of(UInt8Coder, KvCoder::of(VarLongCoder, VarLongCoder)),
            |pane| (Self::flags(pane), (pane.index(), pane.on_time_index())),
            |(flags, (index, on_time_index))| Ok(Self::pane(flags, index, on_time_index)),
        )
    }
}

impl Coder for PaneCoder {
    type Value = PaneInfo;
    delegate_arrays!(self => Self::arrays());

    fn write(&self, pane: &PaneInfo, _: Context, out: &mut Vec<u8>) -> Result<()> {
        let (flags, indices) = (Self::flags(pane), [pane.index(), pane.on_time_index()]);
        let spelled = match indices {
            [index, on_time] if on_time != Self::implied_on_time_index(flags, index) => 2,
            [index, _] => u8::from(index != 0),
        };
        out.push(spelled << 4 | flags);
        indices[..spelled.into()].iter().for_each(|&index| write_varint(index as u64, out));
        Ok(())
    }

    fn read(&self, input: &mut WireReader<'_>, _: Context) -> Result<PaneInfo> {
        let [flags] = input.array()?;
        let spelled = flags >> 4;
        if spelled > 2 {
            return Err(Error::decode(format!("a pane starts with the unknown byte {flags:#04x}")));
        }
        let index = if spelled > 0 { input.varint()? as i64 } else { 0 };
        let implied = Self::implied_on_time_index(flags, index);
        Ok(Self::pane(flags, index, if spelled > 1 { input.varint()? as i64 } else { implied }))
    }
}

record!(<T> TimestampedValue<T>: 0 value value, 1 timestamp timestamp
    => TimestampedValue { value, timestamp });

/// [`TimestampedValue`] as a Struct of `value` and `timestamp`.
pub struct TimestampedValueCoder<T>(RecordCoder<TimestampedValue<T>>);

impl<T: 'static> TimestampedValueCoder<T> {
    /// Adds a timestamp to the values of `value`.
    pub fn of(value: impl Coder<Value = T>) -> Self {
        let members = Members::default().with("value", Arc::new(value));
        Self(RecordCoder::new(members.with("timestamp", Arc::new(InstantCoder))))
    }

    fn value(&self) -> &CoderRef<T> {
        self.0.members.coder(0)
    }
}

debug_by_name!(TimestampedValueCoder<T>);

impl<T: 'static> Coder for TimestampedValueCoder<T> {
    type Value = TimestampedValue<T>;
    delegate_arrays!(self => self.0);

    fn name(&self) -> String {
        format!("TimestampedValueCoder({})", self.value().name())
    }

    fn write(&self, stamped: &Self::Value, context: Context, out: &mut Vec<u8>) -> Result<()> {
        self.value().write(&stamped.value, Context::Nested, out)?;
        InstantCoder.write(&stamped.timestamp, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Self::Value> {
        let value = self.value().read(input, Context::Nested)?;
        Ok(TimestampedValue::of(value, InstantCoder.read(input, context)?))
    }
}

record!(<T, W> WindowedValue<T, W>: 0 value value, 1 timestamp timestamp, 2 windows windows, 3 pane pane
    => WindowedValue { value, timestamp, windows, pane });

/// [`WindowedValue`] as a Struct of `value`, `timestamp`, `windows` and `pane`.
pub struct WindowedValueCoder<T, W>(RecordCoder<WindowedValue<T, W>>);

impl<T: 'static, W: 'static> WindowedValueCoder<T, W> {
    /// Values of `value` in windows of `window`.
    pub fn of(value: impl Coder<Value = T>, window: impl Coder<Value = W>) -> Self {
        let members = Members::default()
            .with("value", Arc::new(value))
            .with("timestamp", Arc::new(InstantCoder))
            .with("windows", Arc::new(ListCoder::of(window)))
            .with("pane", Arc::new(PaneCoder));
        Self(RecordCoder::new(members))
    }

    fn value(&self) -> &CoderRef<T> {
        self.0.members.coder(0)
    }

    fn windows(&self) -> &CoderRef<Vec<W>> {
        self.0.members.coder(2)
    }
}

debug_by_name!(WindowedValueCoder<T, W>);

impl<T: 'static, W: 'static> Coder for WindowedValueCoder<T, W> {
    type Value = WindowedValue<T, W>;
    delegate_arrays!(self => self.0);

    fn name(&self) -> String {
        format!("WindowedValueCoder({}, {})", self.value().name(), self.windows().name())
    }

    fn write(&self, windowed: &Self::Value, context: Context, out: &mut Vec<u8>) -> Result<()> {
        InstantCoder.write(&windowed.timestamp, Context::Nested, out)?;
        self.windows().write(&windowed.windows, Context::Nested, out)?;
        PaneCoder.write(&windowed.pane, Context::Nested, out)?;
        self.value().write(&windowed.value, context, out)
    }

    fn read(&self, input: &mut WireReader<'_>, context: Context) -> Result<Self::Value> {
        let timestamp = InstantCoder.read(input, Context::Nested)?;
        let windows = self.windows().read(input, Context::Nested)?;
        let pane = PaneCoder.read(input, Context::Nested)?;
        Ok(WindowedValue { value: self.value().read(input, context)?, timestamp, windows, pane })
    }
}
