//! What a service pays over the plain calls: Create from a serde type beside `serde_arrow` alone, and
//! `run_stream` beside `run_reader`. The two of a pair take turns, and times are medians in ms.

use std::hint::black_box;
use std::sync::Arc;
use std::time::Instant;

use futures::executor::block_on;
use futures::stream;
use keyfold::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator};
use keyfold::arrow::datatypes::FieldRef;
use keyfold::arrow::error::ArrowError;
use keyfold::prelude::*;
use serde::{Deserialize, Serialize};
use serde_arrow::schema::{SchemaLike, TracingOptions};

type Outcome<T = ()> = Result<T, Box<dyn std::error::Error>>;

const TURNS: usize = 15;
const SALES: i64 = 1_000_000;
const BATCH_ROWS: usize = 8_192;
const BATCHES: usize = 10_000_000 / BATCH_ROWS;

#[derive(Clone, Serialize, Deserialize)]
struct Sale {
    id: i64,
    seller: String,
    price: f64,
    units: Option<i32>,
    is_paid: bool,
}

/// Its time in ms, and the rows that it gave.
fn timed(work: impl FnOnce() -> Outcome<usize>) -> Outcome<(f64, usize)> {
    let start = Instant::now();
    let rows = black_box(work()?);
    Ok((start.elapsed().as_secs_f64() * 1e3, rows))
}

fn compare(case: &str, turn: impl Fn() -> Outcome<[(f64, usize); 2]>) -> Outcome {
    let turns = (0..TURNS).map(|_| turn()).collect::<Outcome<Vec<_>>>()?;
    if turns.iter().any(|[this, other]| this.1 != other.1) {
        return Err(format!("{case}: the two give different rows").into());
    }
    let [this, other] = [0, 1].map(|side| {
        let mut times = Vec::from_iter(turns.iter().map(|turn| turn[side].0));
        times.sort_by(f64::total_cmp);
        times[TURNS / 2]
    });
    println!("| {case} | {this:.0} | {other:.0} | {:.2} |", this / other);
    Ok(())
}

fn serde_types(rng: &mut fastrand::Rng) -> Outcome {
    let sale = |id| Sale {
        id,
        seller: format!("seller-{}", rng.u32(..10_000)),
        price: rng.f64(),
        units: (rng.u8(..10) > 0).then(|| rng.i32(1..9)),
        is_paid: rng.bool(),
    };
    let sales = Vec::from_iter((0..SALES).map(sale));
    let create = Create::of_serde(sales.clone());
    compare("`of_serde` into batches, against `serde_arrow`", || {
        let this = timed(|| {
            Ok(create.apply(Pipeline::new())?.to_batches()?.iter().map(RecordBatch::num_rows).sum())
        })?;
        let other = timed(|| {
            let fields = Vec::<FieldRef>::from_type::<Sale>(TracingOptions::new())?;
            Ok(serde_arrow::to_record_batch(&fields, &sales)?.num_rows())
        })?;
        Ok([this, other])
    })
}

fn streams(rng: &mut fastrand::Rng, groups: i64) -> Outcome {
    let mut column = |most| {
        Arc::new(Int64Array::from_iter_values((0..BATCH_ROWS).map(|_| rng.i64(0..most))))
            as ArrayRef
    };
    let batches = (0..BATCHES)
        .map(|_| RecordBatch::try_from_iter([("k", column(groups)), ("v", column(100))]));
    let batches = batches.collect::<Result<Vec<_>, _>>()?;
    let (schema, input) =
        (batches[0].schema(), || batches.iter().cloned().map(Ok::<_, ArrowError>));
    let question = GroupBy::new(["k"]).aggregate("total", Agg::sum("v"));
    compare(&format!("`run_stream` against `run_reader`, {groups} groups"), || {
        let this = timed(|| {
            Ok(block_on(question.run_stream(schema.clone(), stream::iter(input()))?.into_answer())?
                .num_rows())
        })?;
        let other = timed(|| {
            Ok(question.run_reader(RecordBatchIterator::new(input(), schema.clone()))?.num_rows())
        })?;
        Ok([this, other])
    })
}

fn main() -> Outcome {
    let mut rng = fastrand::Rng::with_seed(1);
    println!("| Case | This | Against | Ratio |\n|---|--:|--:|--:|");
    serde_types(&mut rng)?;
    [1_000, 100_000, 1_000_000].into_iter().try_for_each(|groups| streams(&mut rng, groups))
}
