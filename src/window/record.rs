//! A window function as plain data.

use std::time::Duration;

use chrono::Weekday;
use serde::{Deserialize, Serialize};

use super::function::{
    CalendarUnit, CalendarWindows, FixedWindows, Sessions, SlidingWindows, WindowFn,
};
use super::offset::Offset;

/// A window function as serde has it. It leaves out a folder of zone rules, which belongs to one
/// machine.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum WindowRecord {
    Global,
    Fixed {
        size: Duration,
        offset: Offset,
    },
    Sliding {
        size: Duration,
        period: Duration,
        offset: Offset,
    },
    Sessions {
        gap: Duration,
    },
    Calendar {
        unit: CalendarUnit,
        count: u32,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        every: Option<u32>,
        start_day: String,
        time_zone: Option<String>,
        #[serde(default)]
        offset: Offset,
        #[serde(default)]
        assume_utc: bool,
    },
}

impl WindowRecord {
    pub fn of(windows: &WindowFn) -> Self {
        match *windows {
            WindowFn::Global => Self::Global,
            WindowFn::Fixed(FixedWindows { size, offset }) => Self::Fixed { size, offset },
            WindowFn::Sliding(SlidingWindows { size, period, offset }) => {
                Self::Sliding { size, period, offset }
            }
            WindowFn::Sessions(Sessions { gap }) => Self::Sessions { gap },
            WindowFn::Calendar(CalendarWindows {
                unit,
                count,
                period,
                start_day,
                ref zone,
                offset,
                assumes_utc,
                ..
            }) => Self::Calendar {
                unit,
                count,
                every: period,
                start_day: start_day.to_string(),
                time_zone: zone.clone(),
                offset,
                assume_utc: assumes_utc,
            },
        }
    }

    pub fn read(self) -> Result<WindowFn, String> {
        Ok(match self {
            Self::Global => WindowFn::Global,
            Self::Fixed { size, offset } => FixedWindows { size, offset }.into(),
            Self::Sliding { size, period, offset } => {
                SlidingWindows { size, period, offset }.into()
            }
            Self::Sessions { gap } => Sessions { gap }.into(),
            Self::Calendar {
                unit,
                count,
                every,
                start_day: day,
                time_zone: zone,
                offset,
                assume_utc: assumes_utc,
            } => {
                let start_day: Weekday = day
                    .parse()
                    .map_err(|_| format!("{day:?} is no day of the week, as \"sunday\" is"))?;
                CalendarWindows {
                    unit,
                    count,
                    period: every,
                    start_day,
                    offset,
                    zone,
                    assumes_utc,
                    zone_rules: None,
                }
                .into()
            }
        })
    }
}
