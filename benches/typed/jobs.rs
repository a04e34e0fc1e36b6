//! The questions and their data.

use std::hash::Hash;
use std::ops::AddAssign;

use keyfold::coder::IntoElement;
use keyfold::prelude::*;

/// One question, as a pipeline and as the body of a loop.
pub trait Job {
    type Row: Element + IntoElement<Element = Self::Row> + Clone + Sync;
    type Key: Key;
    type Value: Amount;
    type Combiner: CombineFn<Self::Value, Out: Amount>;
    const COMBINER: Self::Combiner;

    fn input(rows: usize) -> Vec<Self::Row>;
    /// With functions that take their elements.
    fn steps(rows: PCollection<Self::Row>) -> Pairs<Self>;
    /// With functions that borrow them, where they own strings.
    fn borrowing_steps(rows: PCollection<Self::Row>) -> Pairs<Self> {
        Self::steps(rows)
    }
    fn emit<'a>(row: &'a Self::Row, each: impl FnMut(Borrowed<'a, Self>, Self::Value));
}

pub type Pairs<J> = keyfold::Result<PCollection<(<J as Job>::Key, <J as Job>::Value)>>;
pub type Borrowed<'a, J> = <<J as Job>::Key as Key>::Ref<'a>;

pub trait Key: Element {
    type Ref<'a>: Copy + Eq + Hash + Send;
    fn owned(key: Self::Ref<'_>) -> Self;
}

impl Key for i64 {
    type Ref<'a> = i64;
    fn owned(key: i64) -> i64 {
        key
    }
}

impl Key for String {
    type Ref<'a> = &'a str;
    fn owned(key: &str) -> String {
        key.to_owned()
    }
}

pub trait Amount: Element + Copy + Default + AddAssign {
    fn result(self) -> f64;
}

impl Amount for i64 {
    fn result(self) -> f64 {
        self as f64
    }
}

impl Amount for f64 {
    fn result(self) -> f64 {
        self
    }
}

#[derive(Clone, Copy, Default, Element)]
pub struct Weighted {
    total: f64,
    weight: f64,
}

impl AddAssign for Weighted {
    fn add_assign(&mut self, other: Self) {
        (self.total, self.weight) = (self.total + other.total, self.weight + other.weight);
    }
}

impl Amount for Weighted {
    fn result(self) -> f64 {
        self.total / self.weight
    }
}

pub struct WeightedMean;

impl CombineFn<Weighted> for WeightedMean {
    type Acc = Weighted;
    type Out = f64;

    fn create(&self) -> Weighted {
        Weighted::default()
    }
    fn add(&self, acc: &mut Weighted, input: Weighted) -> keyfold::Result<()> {
        self.merge(acc, input)
    }
    fn merge(&self, acc: &mut Weighted, other: Weighted) -> keyfold::Result<()> {
        *acc += other;
        Ok(())
    }
    fn extract(&self, acc: Weighted) -> keyfold::Result<f64> {
        Ok(acc.result())
    }
}

fn dictionary(rng: &mut fastrand::Rng, words: usize) -> Vec<String> {
    let word = |number: usize| {
        let letters: String = (0..rng.usize(1..=7)).map(|_| rng.lowercase()).collect();
        format!("{letters}{number}")
    };
    (0..words).map(word).collect()
}

/// Sums by scattered integer keys, with or without a `Map` that doubles each value.
pub struct Integers<const KEYS: i64, const MAP: bool>;

impl<const KEYS: i64, const MAP: bool> Job for Integers<KEYS, MAP> {
    type Row = (i64, f64);
    type Key = i64;
    type Value = f64;
    type Combiner = Sum;
    const COMBINER: Sum = Sum;

    fn input(rows: usize) -> Vec<(i64, f64)> {
        let mut rng = fastrand::Rng::with_seed(2);
        let scatter = |rank: i64| rank.wrapping_mul(0x2545_f491_4f6c_dd1d);
        (0..rows).map(|_| (scatter(rng.i64(0..KEYS)), f64::from(rng.u16(..400)) / 4.0)).collect()
    }
    fn steps(rows: PCollection<(i64, f64)>) -> Pairs<Self> {
        if MAP { rows.apply(Map::of(|(key, x): (i64, f64)| (key, x * 2.0))) } else { Ok(rows) }
    }
    fn emit<'a>(&(key, x): &'a (i64, f64), mut each: impl FnMut(Borrowed<'a, Self>, f64)) {
        each(key, if MAP { x * 2.0 } else { x });
    }
}

/// The same by 100,000 short strings.
pub struct Strings<const MAP: bool>;

impl<const MAP: bool> Job for Strings<MAP> {
    type Row = (String, i64);
    type Key = String;
    type Value = i64;
    type Combiner = Sum;
    const COMBINER: Sum = Sum;

    fn input(rows: usize) -> Vec<(String, i64)> {
        let mut rng = fastrand::Rng::with_seed(1);
        let words = dictionary(&mut rng, 100_000);
        (0..rows).map(|_| (words[rng.usize(..words.len())].clone(), rng.i64(0..100))).collect()
    }
    fn steps(rows: PCollection<(String, i64)>) -> Pairs<Self> {
        if MAP { rows.apply(Map::of(|(key, x): (String, i64)| (key, x * 2))) } else { Ok(rows) }
    }
    fn borrowing_steps(rows: PCollection<(String, i64)>) -> Pairs<Self> {
        let doubled = FlatMap::emitting(|(key, x): &(String, i64), out| out.emit((key, x * 2)));
        if MAP { rows.apply(doubled) } else { Ok(rows) }
    }
    fn emit<'a>((key, x): &'a (String, i64), mut each: impl FnMut(Borrowed<'a, Self>, i64)) {
        each(key.as_str(), if MAP { x * 2 } else { *x });
    }
}

/// Lines of ten words from 100,000, by Zipf's law. A row is a word.
pub struct WordCount;

impl Job for WordCount {
    type Row = String;
    type Key = String;
    type Value = i64;
    type Combiner = Sum;
    const COMBINER: Sum = Sum;

    fn input(rows: usize) -> Vec<String> {
        let mut rng = fastrand::Rng::with_seed(3);
        let words = dictionary(&mut rng, 100_000);
        let mut word = || words[(words.len() as f64).powf(rng.f64()) as usize - 1].as_str();
        (0..rows / 10).map(|_| [(); 10].map(|()| word()).join(" ")).collect()
    }
    fn steps(lines: PCollection<String>) -> Pairs<Self> {
        lines.apply(FlatMap::of(|line: String| {
            line.split(' ').map(|word| (word.to_owned(), 1_i64)).collect::<Vec<_>>()
        }))
    }
    fn borrowing_steps(lines: PCollection<String>) -> Pairs<Self> {
        lines.apply(FlatMap::emitting(|line: &String, out| {
            line.split(' ').for_each(|word| out.emit((word, 1_i64)));
        }))
    }
    fn emit<'a>(line: &'a String, mut each: impl FnMut(Borrowed<'a, Self>, i64)) {
        line.split(' ').for_each(|word| each(word, 1));
    }
}

#[derive(Clone, Element)]
pub struct Sale {
    seller: String,
    city: String,
    price: f64,
    units: i32,
    at: i64,
}

/// Structs, a `Filter`, a `Map` and a user's combiner, by 10,000 sellers.
pub struct Sales;

impl Job for Sales {
    type Row = Sale;
    type Key = String;
    type Value = Weighted;
    type Combiner = WeightedMean;
    const COMBINER: WeightedMean = WeightedMean;

    fn input(rows: usize) -> Vec<Sale> {
        let mut rng = fastrand::Rng::with_seed(4);
        let names = dictionary(&mut rng, 10_000);
        let sale = |at| Sale {
            seller: names[rng.usize(..names.len())].clone(),
            city: names[rng.usize(..100)].clone(),
            price: f64::from(rng.u16(..400)) / 4.0,
            units: rng.i32(0..10),
            at,
        };
        (0..rows as i64).map(sale).collect()
    }
    fn steps(sales: PCollection<Sale>) -> Pairs<Self> {
        sales.apply(Filter::by(|sale: &Sale| sale.units > 0))?.apply(Map::of(|sale: Sale| {
            let weight = f64::from(sale.units);
            (sale.seller, Weighted { total: sale.price * weight, weight })
        }))
    }
    fn borrowing_steps(sales: PCollection<Sale>) -> Pairs<Self> {
        sales.apply(FlatMap::emitting(|sale: &Sale, out| {
            Self::emit(sale, |seller, value| out.emit((seller, value)))
        }))
    }
    fn emit<'a>(sale: &'a Sale, mut each: impl FnMut(Borrowed<'a, Self>, Weighted)) {
        if sale.units > 0 {
            let weight = f64::from(sale.units);
            each(sale.seller.as_str(), Weighted { total: sale.price * weight, weight });
        }
    }
}
