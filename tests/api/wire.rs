//! Beam's wire encoding.

use std::fmt::Debug;
use std::sync::Arc;

use keyfold::arrow::datatypes::{DataType, Field, Schema};
use keyfold::coder::*;
use keyfold::prelude::*;
use keyfold::window::{GlobalWindow, PaneInfo, Timing};
use yaml_rust2::{Yaml, YamlLoader};

use crate::state::{garble, rounds};
use crate::support::*;

#[test]
fn integers_have_their_own_bytes() -> keyfold::Result<()> {
    assert_eq!(VarIntCoder.to_bytes(&-1)?, [0xff, 0xff, 0xff, 0xff, 0x0f]);
    assert_eq!(VarLongCoder.to_bytes(&-1)?.len(), 10);
    assert_eq!(BigEndianIntegerCoder.to_bytes(&258)?, [0, 0, 1, 2]);
    assert_eq!(InstantCoder.to_bytes(&Timestamp::from_millis(1))?, [0x80, 0, 0, 0, 0, 0, 0, 1]);
    assert_eq!(NullableCoder::of(StringUtf8Coder).to_bytes(&Some("a".into()))?, b"\x01a");
    refused!(ListCoder::of(VoidCoder).parse_bytes(&[0x7f, 0xff, 0xff, 0xff]), Decode);
    refused!(VarLongCoder.parse_bytes(&[1, 2]), Decode, "follow");
    Ok(())
}

#[test]
fn garbled_bytes_are_an_error_or_some_other_value() -> keyfold::Result<()> {
    type Inner =
        (Vec<Option<String>>, std::collections::BTreeMap<i32, f64>, (bool, Vec<u8>), Vec<()>);
    let inner = CoderRegistry::new().get_coder::<(Inner, Vec<String>)>()?;
    let coder = WindowedValueCoder::of(inner, IntervalWindowCoder);
    let value = (
        (vec![Some("é".into()), None], [(1, 0.5)].into(), (true, vec![1, 2]), vec![()]),
        vec!["x".into()],
    );
    let value = WindowedValue::of(
        value,
        5,
        [IntervalWindow::new(0, 9)],
        PaneInfo::new(false, true, Timing::Late, 3, 2),
    );
    let bytes = coder.to_bytes(&value)?;
    assert_eq!(coder.parse_bytes(&bytes)?, value);
    (0..bytes.len()).for_each(|length| refused!(coder.parse_bytes(&bytes[..length]), Decode));
    for mut rng in rounds(3000) {
        let garbled = (0..rng.u8(1..4)).fold(bytes.clone(), |bytes, _| garble(&bytes, &mut rng));
        if let Ok(other) = coder.parse_bytes(&garbled) {
            assert_eq!(
                format!("{:?}", coder.parse_bytes(&coder.to_bytes(&other)?)?),
                format!("{other:?}")
            );
        }
    }
    Ok(())
}

fn latin1(text: &Yaml) -> Vec<u8> {
    text.as_str().unwrap().chars().map(|c| u8::try_from(c).unwrap()).collect()
}

fn int(yaml: &Yaml) -> i64 {
    yaml.as_i64().unwrap()
}

fn boolean(yaml: &Yaml) -> bool {
    yaml.as_bool().unwrap_or_else(|| yaml.as_str() == Some("True"))
}

fn interval(yaml: &Yaml) -> IntervalWindow {
    IntervalWindow::new(int(&yaml["end"]) - int(&yaml["span"]), int(&yaml["end"]))
}

fn list<T>(item: fn(&Yaml) -> T) -> impl Fn(&Yaml) -> Vec<T> {
    move |yaml| yaml.as_vec().unwrap().iter().map(item).collect()
}

fn pair<T>(value: fn(&Yaml) -> T) -> impl Fn(&Yaml) -> (Vec<u8>, T) {
    move |yaml| (latin1(&yaml["key"]), value(&yaml["value"]))
}

fn windowed<W>(window: fn(&Yaml) -> W) -> impl Fn(&Yaml) -> WindowedValue<i64, W> {
    move |yaml| {
        let pane = &yaml["pane"];
        assert_eq!(pane["timing"].as_str(), Some("UNKNOWN"));
        let pane = PaneInfo::new(
            boolean(&pane["is_first"]),
            boolean(&pane["is_last"]),
            Timing::Unknown,
            int(&pane["index"]),
            int(&pane["on_time_index"]),
        );
        WindowedValue::of(
            int(&yaml["value"]),
            int(&yaml["timestamp"]),
            list(window)(&yaml["windows"]),
            pane,
        )
    }
}

fn value(yaml: &Yaml, data_type: &DataType) -> Value {
    match data_type {
        _ if yaml.is_null() => Value::Null,
        DataType::Utf8 => yaml.as_str().into(),
        DataType::Binary => Value::Bytes(latin1(yaml)),
        DataType::Boolean => boolean(yaml).into(),
        DataType::Float64 => Value::Float(yaml.as_str().unwrap().parse().unwrap()),
        DataType::List(item) => Value::List(
            yaml.as_vec().unwrap().iter().map(|each| value(each, item.data_type())).collect(),
        ),
        DataType::Map(..) => Value::Map(
            yaml.as_hash()
                .unwrap()
                .iter()
                .map(|(key, each)| (key.as_str().into(), each.as_i64().into()))
                .collect(),
        ),
        DataType::Struct(fields) => Value::Row(fields.iter().fold(Row::new(), |row, f| {
            row.with(f.name(), value(&yaml[f.name().as_str()], f.data_type()))
        })),
        _ => int(yaml).into(),
    }
}

/// The file gives a row's schema as a protocol buffer, so its fields are known here by name.
fn row_schema(example: &Yaml) -> Schema {
    let required = |name, data_type| Field::new(name, data_type, false);
    let field = |name: &Yaml| {
        let data_type = match name.as_str().unwrap() {
            "str" | "f_string" => DataType::Utf8,
            "i32" => DataType::Int32,
            "f64" => DataType::Float64,
            "arr" => DataType::new_list(DataType::Utf8, false),
            "f_bool" => DataType::Boolean,
            "f_bytes" => DataType::Binary,
            "f_int" => DataType::Int64,
            "f_timestamp" => DataType::Struct(
                ["seconds", "micros"].map(|name| Arc::new(required(name, DataType::Int64))).into(),
            ),
            "f_map" => {
                return Field::new_map(
                    "f_map",
                    "entries",
                    required("key", DataType::Utf8),
                    Field::new("value", DataType::Int64, true),
                    false,
                    false,
                );
            }
            other => panic!("unknown field {other}"),
        };
        Field::new(name.as_str().unwrap(), data_type, true)
    };
    Schema::new(example.as_hash().unwrap().keys().map(field).collect::<Vec<_>>())
}

fn check<T: Debug>(spec: &Yaml, coder: impl Coder<Value = T>, parse: impl Fn(&Yaml) -> T) {
    let contexts = match &spec["nested"] {
        Yaml::Boolean(nested) => vec![if *nested { Context::Nested } else { Context::Outer }],
        _ => vec![Context::Nested, Context::Outer],
    };
    for ((bytes, expected), context) in spec["examples"]
        .as_hash()
        .unwrap()
        .iter()
        .flat_map(|example| contexts.iter().map(move |c| (example, *c)))
    {
        let (bytes, expected, mut written) = (latin1(bytes), parse(expected), Vec::new());
        let mut reader = WireReader::new(&bytes);
        // As text, so that NaN equals itself and the zeros differ.
        assert_eq!(
            format!("{:?}", coder.read(&mut reader, context).unwrap()),
            format!("{expected:?}")
        );
        assert_eq!(reader.remaining(), 0);
        coder.write(&expected, context, &mut written).unwrap();
        assert!(
            written == bytes || boolean(&spec["coder"]["non_deterministic"]),
            "{expected:?}: {written:?}"
        );
    }
}

#[test]
#[ignore = "needs Beam's standard_coders.yaml, whose path STANDARD_CODERS gives"]
fn the_standard_coders_match_beams_examples() {
    let text = std::fs::read_to_string(std::env::var("STANDARD_CODERS").unwrap()).unwrap();
    // Two of the file's examples lack a separator between them.
    let specs = YamlLoader::load_from_str(&text.replace("\ncoder:", "\n---\ncoder:")).unwrap();
    let mut checked = 0;
    for spec in specs.iter().filter(|spec| spec.is_hash()) {
        let urn =
            |coder: &Yaml| coder["urn"].as_str().unwrap().split(':').nth(2).unwrap().to_owned();
        let parts = spec["coder"]["components"].as_vec().into_iter().flatten().map(urn);
        match [urn(&spec["coder"])].into_iter().chain(parts).collect::<Vec<_>>().join(" ").as_str()
        {
            "bytes" => check(spec, ByteArrayCoder, latin1),
            "bool" => check(spec, BooleanCoder, boolean),
            "string_utf8" => check(spec, StringUtf8Coder, |yaml| yaml.as_str().unwrap().into()),
            "varint" => check(spec, VarLongCoder, int),
            "double" => check(spec, DoubleCoder, |yaml| yaml.as_str().unwrap().parse().unwrap()),
            "global_window" => check(spec, GlobalWindowCoder, |_| GlobalWindow),
            "interval_window" => check(spec, IntervalWindowCoder, interval),
            "kv bytes varint" => check(spec, KvCoder::of(ByteArrayCoder, VarLongCoder), pair(int)),
            "kv bytes bytes" => {
                check(spec, KvCoder::of(ByteArrayCoder, ByteArrayCoder), pair(latin1))
            }
            "kv bytes bool" => {
                check(spec, KvCoder::of(ByteArrayCoder, BooleanCoder), pair(boolean))
            }
            "iterable varint" => check(spec, ListCoder::of(VarLongCoder), list(int)),
            "iterable bytes" => check(spec, ListCoder::of(ByteArrayCoder), list(latin1)),
            "iterable bool" => check(spec, ListCoder::of(BooleanCoder), list(boolean)),
            "iterable global_window" => {
                check(spec, ListCoder::of(GlobalWindowCoder), list(|_| GlobalWindow))
            }
            "windowed_value varint global_window" => check(
                spec,
                WindowedValueCoder::of(VarLongCoder, GlobalWindowCoder),
                windowed(|_| GlobalWindow),
            ),
            "windowed_value varint interval_window" => check(
                spec,
                WindowedValueCoder::of(VarLongCoder, IntervalWindowCoder),
                windowed(interval),
            ),
            "row" => {
                let schema =
                    row_schema(spec["examples"].as_hash().unwrap().values().next().unwrap());
                let row = |yaml: &Yaml| {
                    if let Value::Row(row) = value(yaml, &DataType::Struct(schema.fields.clone())) {
                        row
                    } else {
                        unreachable!()
                    }
                };
                check(spec, RowCoder::of(schema.clone()).unwrap(), row);
            }
            other
                if ["timer", "param_windowed_value", "sharded_key"]
                    .iter()
                    .any(|lacked| other.starts_with(lacked)) =>
            {
                continue;
            }
            other => panic!("no check for {other}"),
        }
        checked += 1;
    }
    assert!(checked >= 25, "only {checked} coders");
}

#[test]
fn a_newer_writers_fields_are_skipped() -> keyfold::Result<()> {
    use keyfold::arrow::datatypes::{DataType, Field, Schema};
    use keyfold::coder::{ListCoder, RowCoder};
    let fields = ["old", "new"].map(|name| Field::new(name, DataType::Utf8, true));
    let coder = |count| RowCoder::of(Schema::new(fields[..count].to_vec()));
    let old = Row::new().with("old", "a");
    let [full, sparse] = [Some("b"), None].map(|new| old.clone().with("new", new));
    assert_eq!(coder(1)?.parse_bytes(&coder(2)?.to_bytes(&full)?)?, old);
    let (reader, writer) = (ListCoder::of(coder(1)?), ListCoder::of(coder(2)?));
    assert_eq!(reader.parse_bytes(&writer.to_bytes(&vec![sparse; 2])?)?, [old.clone(), old]);
    refused!(reader.parse_bytes(&writer.to_bytes(&vec![full; 2])?), Decode, "add the newer fields");
    Ok(())
}
