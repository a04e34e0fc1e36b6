//! Flights and mean arrival delay by carrier: from record batches, then from Rust values.

mod january;

use january::Outcome;
use keyfold::arrow::array::{AsArray, RecordBatch};
use keyfold::arrow::datatypes::{Int64Type, SchemaRef};
use keyfold::prelude::*;

fn from_batches(schema: SchemaRef, batches: &[RecordBatch]) -> keyfold::Result<Answer> {
    GroupBy::new(["carrier"])
        .aggregate("flights", Agg::count())
        .aggregate("delay", Agg::mean("arr_delay"))
        .sorted()
        .run(schema, batches)
}

type ByCarrier = Vec<(String, (i64, Option<f64>))>;

fn from_values(batches: &[RecordBatch]) -> keyfold::Result<ByCarrier> {
    let delays = batches.iter().flat_map(|batch| {
        let carriers = batch["carrier"].as_string::<i32>().iter().flatten();
        carriers.zip(batch["arr_delay"].as_primitive::<Int64Type>())
    });
    let mut by_carrier = Pipeline::new()
        .apply(Create::of(delays))?
        .apply(Combine::per_key((Count, Mean)))?
        .collect()?;
    by_carrier.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(by_carrier)
}

fn main() -> Outcome {
    let (schema, batches) = january::read()?;
    let answer = from_batches(schema, &batches)?;
    println!("With GroupBy:\n{answer:.2}\n\nWith Create and Combine::per_key:");
    println!("{:7} {:>7} {:>7}", "carrier", "flights", "delay");
    for (carrier, (flights, delay)) in from_values(&batches)? {
        println!("{carrier:7} {flights:7} {:7.2}", delay.unwrap_or(f64::NAN));
    }
    println!("\nThe report of the first run:\n{}", answer.report());
    Ok(())
}

#[test]
fn both_ways_give_the_known_answer() -> Outcome {
    // The flights, and the count and sum of known delays, on which DuckDB and Polars agree.
    #[rustfmt::skip]
    let known = [
        ("9E", 1573, 1480, 15107), ("AA", 2794, 2724, 2676), ("AS", 62, 62, 556),
        ("B6", 4427, 4413, 20817), ("DL", 3690, 3655, -16099), ("EV", 4171, 3964, 99735),
        ("F9", 59, 59, 1288), ("FL", 328, 324, 1075), ("HA", 31, 31, 852),
        ("MQ", 2271, 2203, 17368), ("OO", 1, 1, 107), ("UA", 4637, 4590, 14576),
        ("US", 1602, 1554, 2224), ("VX", 316, 314, -4798), ("WN", 996, 985, 5798),
        ("YV", 46, 39, 537),
    ];
    let known = known.map(|(name, flights, count, sum)| {
        (name.to_owned(), (flights, Some(sum as f64 / count as f64)))
    });
    let (schema, batches) = january::read()?;
    assert_eq!(from_values(&batches)?, known);
    let answer = from_batches(schema, &batches)?;
    let rows = known.map(|(name, (flights, delay))| {
        Row::new().with("carrier", name).with("flights", flights).with("delay", delay)
    });
    assert_eq!(answer.to_rows()?, rows);
    let hottest = &answer.report().hot_keys()[0];
    assert_eq!((hottest.key(), hottest.share()), ("\"UA\"", 4637.0 / 27004.0));
    Ok(())
}
