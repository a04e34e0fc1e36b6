//! Create on a derived struct and the way back, beside hand-written presized builders and loops.

use std::sync::Arc;
use std::time::Duration;

use criterion::{BatchSize, Criterion, SamplingMode, criterion_group, criterion_main};
use keyfold::arrow::array::{
    Array, ArrayRef, AsArray, BooleanBuilder, Float64Builder, Int32Builder, Int64Builder,
    StringBuilder,
};
use keyfold::arrow::datatypes::{Float64Type, Int32Type, Int64Type};
use keyfold::prelude::*;

const ROWS: usize = 1_000_000;

#[derive(Element, Clone, Debug, PartialEq)]
struct Sale {
    id: i64,
    seller: String,
    price: f64,
    units: Option<i32>,
    is_paid: bool,
}

fn encode_by_hand(sales: &[Sale]) -> Vec<ArrayRef> {
    let rows = sales.len();
    let (mut ids, mut prices) =
        (Int64Builder::with_capacity(rows), Float64Builder::with_capacity(rows));
    let (mut units, mut paid) =
        (Int32Builder::with_capacity(rows), BooleanBuilder::with_capacity(rows));
    let mut sellers =
        StringBuilder::with_capacity(rows, sales.iter().map(|sale| sale.seller.len()).sum());
    for sale in sales {
        ids.append_value(sale.id);
        sellers.append_value(&sale.seller);
        prices.append_value(sale.price);
        units.append_option(sale.units);
        paid.append_value(sale.is_paid);
    }
    vec![
        Arc::new(ids.finish()),
        Arc::new(sellers.finish()),
        Arc::new(prices.finish()),
        Arc::new(units.finish()),
        Arc::new(paid.finish()),
    ]
}

fn decode_by_hand(columns: &[ArrayRef]) -> Vec<Sale> {
    let (ids, sellers) = (columns[0].as_primitive::<Int64Type>(), columns[1].as_string::<i32>());
    let (prices, units) =
        (columns[2].as_primitive::<Float64Type>(), columns[3].as_primitive::<Int32Type>());
    let paid = columns[4].as_boolean();
    let sale = |row| Sale {
        id: ids.value(row),
        seller: sellers.value(row).to_owned(),
        price: prices.value(row),
        units: units.is_valid(row).then(|| units.value(row)),
        is_paid: paid.value(row),
    };
    (0..ids.len()).map(sale).collect()
}

fn create(criterion: &mut Criterion) {
    let mut rng = fastrand::Rng::with_seed(1);
    let sale = |id| Sale {
        id: id as i64,
        seller: format!("seller-{}", rng.u32(..10_000)),
        price: rng.f64(),
        units: (rng.u8(..10) > 0).then(|| rng.i32(1..9)),
        is_paid: rng.bool(),
    };
    let sales: Vec<_> = (0..ROWS).map(sale).collect();
    let (create, columns) = (Create::of(sales.clone()), encode_by_hand(&sales));
    let collection = create.apply(Pipeline::new()).unwrap();
    assert!(collection.collect().unwrap() == sales && decode_by_hand(&columns) == sales);

    let mut group = criterion.benchmark_group("create");
    group.sampling_mode(SamplingMode::Flat);
    group.bench_function("encode/keyfold", |bencher| {
        bencher.iter(|| create.apply(Pipeline::new()).unwrap().to_batches().unwrap())
    });
    group.bench_function("encode/baseline", |bencher| bencher.iter(|| encode_by_hand(&sales)));
    group.bench_function("decode/keyfold", |bencher| {
        bencher.iter_batched(|| (), |()| collection.collect(), BatchSize::PerIteration)
    });
    group.bench_function("decode/baseline", |bencher| {
        bencher.iter_batched(|| (), |()| decode_by_hand(&columns), BatchSize::PerIteration)
    });
}

criterion_group! {
    name = benches;
    config = Criterion::default().sample_size(20).warm_up_time(Duration::from_millis(500)).measurement_time(Duration::from_secs(2));
    targets = create
}
criterion_main!(benches);
