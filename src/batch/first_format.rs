//! Reads a question and its columns' types back from its text, which is all that format 1 has.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{DataType, Field, Schema};

use super::record::{AggRecord, Flag, QuestionRecord};
use crate::aggregate::{Parameter, Takes, catalog};
use crate::column::MAX_DEPTH;
use crate::expr::Node;
use crate::window::{CalendarUnit, Clock, Offset, WindowRecord};

/// Reads the text of a format 1 question. `None` if it is not one, or may be read in several ways.
pub(super) fn parse(text: &str) -> Option<(QuestionRecord, Schema)> {
    let mut parser = Parser { rest: text, fields: Vec::new() };
    let mut question = QuestionRecord::default();
    parser.expect("by (")?;
    question.keys = parser.list(Parser::column)?;
    if parser.eat(" in ") {
        question.window = Some(parser.window()?);
    }
    let mut filters = Vec::new();
    while parser.eat("; ") {
        let (aggregate, filter) = parser.aggregate()?;
        question.aggregates.push(aggregate);
        filters.extend(filter);
    }
    filters.into_iter().for_each(|name| parser.declare(name, DataType::Boolean));
    parser.rest.is_empty().then(|| (question, Schema::new(parser.fields)))
}

struct Parser<'a> {
    rest: &'a str,
    fields: Vec<Field>,
}

impl<'a> Parser<'a> {
    fn expect(&mut self, text: &str) -> Option<()> {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest)
    }

    fn eat(&mut self, text: &str) -> bool {
        self.expect(text).is_some()
    }

    fn take(&mut self, bytes: usize) -> &'a str {
        let taken;
        (taken, self.rest) = self.rest.split_at(bytes);
        taken
    }

    /// Takes the text before `end`, and passes `end` too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        let taken;
        (taken, self.rest) = self.rest.split_once(end)?;
        Some(taken)
    }

    fn word(&mut self) -> &'a str {
        self.take(
            self.rest
                .find(|c: char| !c.is_ascii_alphanumeric() && c != '_')
                .unwrap_or(self.rest.len()),
        )
    }

    fn name(&mut self) -> Option<String> {
        self.expect("'")?;
        let mut name = self.until("'")?.to_owned();
        while self.eat("'") {
            name = name + "'" + self.until("'")?;
        }
        Some(name)
    }

    /// Items up to a closing bracket.
    fn list<T>(&mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        let mut items = Vec::new();
        while !self.eat(")") {
            self.expect(if items.is_empty() { "" } else { ", " })?;
            items.push(item(self)?);
        }
        Some(items)
    }

    fn declare(&mut self, name: String, data_type: DataType) {
        if self.fields.iter().all(|field| *field.name() != name) {
            self.fields.push(Field::new(name, data_type, true));
        }
    }

    fn column(&mut self) -> Option<String> {
        let field = self.field(0)?;
        self.declare(field.name().clone(), field.data_type().clone());
        Some(field.name().clone())
    }

    fn field(&mut self, depth: usize) -> Option<Field> {
        let name = self.name()?;
        self.expect(": ")?;
        Some(Field::new(name, self.data_type(depth)?, true))
    }

    fn data_type(&mut self, depth: usize) -> Option<DataType> {
        let word = (depth <= MAX_DEPTH).then(|| self.word())?;
        if !self.eat("(") {
            return word.parse().ok();
        }
        let types = |parser: &mut Self| parser.list(|parser| parser.data_type(depth + 1));
        let item =
            |parser: &mut Self| Some(Arc::new(Field::new_list_field(types(parser)?.pop()?, true)));
        Some(match word {
            "List" => DataType::List(item(self)?),
            "LargeList" => DataType::LargeList(item(self)?),
            "FixedSizeList" => {
                let size = self.until(", ")?.parse::<u32>().ok()?.try_into().ok()?;
                DataType::FixedSizeList(item(self)?, size)
            }
            "Struct" => DataType::Struct(self.list(|parser| parser.field(depth + 1))?.into()),
            "Map" => {
                let [key, value] = types(self)?.try_into().ok()?;
                let (key, value) =
                    (Field::new("key", key, false), Field::new("value", value, true));
                Field::new_map("", "entries", key, value, false, true).data_type().clone()
            }
            _ => format!("{word}({})", self.until(")")?).parse().ok()?,
        })
    }

    fn window(&mut self) -> Option<(String, WindowRecord)> {
        let kind = self.until("(")?;
        let parts: Vec<_> = self.until(")")?.split(", ").collect();
        let start_day = if self.eat(" from ") { self.word() } else { "Mon" }.to_owned();
        self.expect(" of ")?;
        let time = self.column()?;
        let field = self.fields.iter().find(|field| *field.name() == time)?;
        let clock = Clock::of_column(&time, field.data_type()).ok()?;
        let length = |place: usize| {
            let nanos = clock.tick.as_nanos() * u128::from(parts.get(place)?.parse::<u64>().ok()?);
            (nanos <= Duration::MAX.as_nanos()).then(|| Duration::from_nanos_u128(nanos))
        };
        let unit = match kind {
            "fixed" => {
                return Some((
                    time,
                    WindowRecord::Fixed { size: length(0)?, offset: length(1)?.into() },
                ));
            }
            "sliding" => {
                let (size, period, offset) = (length(0)?, length(1)?, length(2)?.into());
                return Some((time, WindowRecord::Sliding { size, period, offset }));
            }
            "sessions" => return Some((time, WindowRecord::Sessions { gap: length(0)? })),
            "days" => CalendarUnit::Days,
            "weeks" => CalendarUnit::Weeks,
            "months" => CalendarUnit::Months,
            "years" => CalendarUnit::Years,
            _ => return None,
        };
        let own_zone = clock.zone.as_deref().unwrap_or("UTC");
        let time_zone = Some(*parts.get(1)?).filter(|zone| *zone != own_zone).map(str::to_owned);
        Some((
            time,
            WindowRecord::Calendar {
                unit,
                count: parts[0].parse().ok()?,
                every: None,
                start_day,
                time_zone,
                offset: Offset::default(),
                assume_utc: false,
            },
        ))
    }

    /// Reads an aggregate, and the name of the column that filters it, whose type the text leaves
    /// out.
    fn aggregate(&mut self) -> Option<(AggRecord, Option<String>)> {
        let mut record = AggRecord { name: self.name()?, ..AggRecord::default() };
        self.expect(" = ")?;
        let flags = [
            ("exact ", Flag::Exact),
            ("wrapping ", Flag::Wrapping),
            ("population ", Flag::Population),
            ("custom ", Flag::Custom),
        ];
        record
            .options
            .extend(flags.into_iter().filter(|(word, _)| self.eat(word)).map(|(_, flag)| flag));
        if record.options.contains(&Flag::Custom) {
            // A type's name may have brackets of its own, but no quote follows those.
            record.function = self.take(self.rest.find("('")?).to_owned();
        } else {
            record.function = self.word().to_owned();
            record.parameter = self.parameter(catalog::named(&record.function)?.takes)?;
        }
        self.expect("(")?;
        record.columns = self.list(Self::column)?.into_iter().map(Node::Column).collect();
        let filter = if self.eat(" where ") { Some(self.name()?) } else { None };
        record.filter = filter.clone().map(|name| Node::IsTrue(Node::Column(name).into()));
        while self.eat(" by ") {
            let (name, descends) = (self.column()?, self.eat(" descending"));
            self.expect(if descends { "" } else { " ascending" })?;
            record.order_by.push((Node::Column(name), descends));
        }
        Some((record, filter))
    }

    fn parameter(&mut self, takes: Takes) -> Option<Parameter> {
        if !self.eat("[") {
            return Some(Parameter::None);
        }
        let text = self.until("]")?;
        match takes {
            Takes::Count => text.parse().ok().map(Parameter::Count),
            Takes::Share => text.parse().ok().map(Parameter::Share),
            _ => text
                .split_terminator(", ")
                .map(|share| share.parse().ok())
                .collect::<Option<_>>()
                .map(Parameter::Shares),
        }
    }
}
