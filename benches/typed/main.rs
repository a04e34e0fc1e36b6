//! Times whole typed pipelines against the loops that a Rust user would write instead. Linux only.
//!
//! `cargo bench --bench typed -- [ROWS [REPEATS [JOB]]]`, by default 10,000,000 rows, 5 repeats and
//! every job. Each measurement is a process of its own, so that its peak memory is its own. The
//! input is a `Vec` that is made outside the clock, and the answer is a `Vec` of owned keys and
//! results. Only "given" frees the input inside the clock, and "freeing" does nothing else. All ways must agree, or the program fails.

mod jobs;

use std::process::Command;
use std::sync::Arc;
use std::time::Instant;

use keyfold::prelude::*;
use keyfold::transforms::create;
use rayon::prelude::*;

use self::jobs::{Amount, Integers, Job, Key, Pairs, Sales, Strings, WordCount};

type Failure = Box<dyn std::error::Error>;
type Totals<J> = Vec<(<J as Job>::Key, f64)>;

const WAYS: [&str; 6] = ["rayon", "Plain loop", "Shared", "Given", "Copied", "Freeing"];

fn mebibytes(field: &str) -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    let line = status.lines().find_map(|line| line.strip_prefix(field));
    let kibibytes = line.and_then(|line| line.split_whitespace().next()?.parse::<f64>().ok());
    kibibytes.unwrap_or(f64::NAN) / 1024.0
}

fn results<K, V: Amount>(pairs: impl IntoIterator<Item = (K, V)>) -> Vec<(K, f64)> {
    pairs.into_iter().map(|(key, value)| (key, value.result())).collect()
}

fn plain<J: Job>(rows: &[J::Row]) -> Totals<J> {
    let mut totals = std::collections::HashMap::<_, J::Value>::new();
    for row in rows {
        J::emit(row, |key, value| *totals.entry(key).or_default() += value);
    }
    results(totals.into_iter().map(|(key, total)| (J::Key::owned(key), total)))
}

/// One table a thread, which is the fastest split.
fn parallel<J: Job>(rows: &[J::Row]) -> Totals<J> {
    let parts = rows.par_chunks(rows.len().div_ceil(rayon::current_num_threads()));
    let tables = parts.map(|part| {
        let mut totals = hashbrown::HashMap::<_, J::Value>::new();
        for row in part {
            J::emit(row, |key, value| *totals.entry(key).or_default() += value);
        }
        totals
    });
    let totals = tables.reduce_with(|mut totals, other| {
        other.into_iter().for_each(|(key, value)| *totals.entry(key).or_default() += value);
        totals
    });
    results(totals.into_iter().flatten().map(|(key, total)| (J::Key::owned(key), total)))
}

fn pipeline<J: Job>(
    rows: create::Values<J::Row>,
    steps: fn(PCollection<J::Row>) -> Pairs<J>,
) -> keyfold::Result<Totals<J>> {
    let pairs = steps(Pipeline::new().apply(rows)?)?;
    Ok(results(pairs.apply(Combine::per_key(J::COMBINER))?.collect()?))
}

/// Runs one way in this process, and prints its figures on one line.
fn measure<J: Job>(way: usize, rows: usize) -> keyfold::Result<()> {
    let input = Arc::new(J::input(rows));
    rayon::broadcast(|_| ());
    let (before, start) = (mebibytes("VmRSS:"), Instant::now());
    let totals = match way {
        0 => parallel::<J>(&input),
        1 => plain::<J>(&input),
        2 => pipeline::<J>(Create::shared(input.clone()), J::borrowing_steps)?,
        3 => pipeline::<J>(Create::of(Arc::unwrap_or_clone(input)), J::steps)?,
        4 => pipeline::<J>(Create::of(&*input), J::steps)?,
        _ => {
            drop(input);
            Vec::new()
        }
    };
    let (millis, extra) = (start.elapsed().as_secs_f64() * 1e3, mebibytes("VmHWM:") - before);
    println!("{millis} {extra} {} {}", totals.len(), totals.iter().map(|(_, x)| x).sum::<f64>());
    // Freeing the input would only take time.
    std::process::exit(0)
}

type Measure = fn(usize, usize) -> keyfold::Result<()>;

const JOBS: [(&str, Measure); 7] = [
    ("1,000 integer keys", measure::<Integers<1_000, false>>),
    ("the same, after a `Map`", measure::<Integers<1_000, true>>),
    ("1M integer keys, `Map`", measure::<Integers<1_000_000, true>>),
    ("100,000 strings", measure::<Strings<false>>),
    ("the same, after a `Map`", measure::<Strings<true>>),
    ("word count", measure::<WordCount>),
    ("structs, `Filter`, `Map`, own combiner", measure::<Sales>),
];

fn in_a_process(job: usize, way: usize, rows: usize) -> Result<Vec<f64>, Failure> {
    let numbers = [job, way, rows].map(|number| number.to_string());
    let output = Command::new(std::env::current_exe()?).arg("--one").args(numbers).output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    let figures = String::from_utf8(output.stdout)?;
    Ok(figures.split_whitespace().map(str::parse).collect::<Result<_, _>>()?)
}

fn median(runs: &[Vec<f64>], figure: usize) -> f64 {
    let mut all: Vec<_> = runs.iter().map(|run| run[figure]).collect();
    all.sort_by(f64::total_cmp);
    all[all.len() / 2]
}

/// Prints a job's row, and returns each way's time over rayon's.
fn report(job: usize, rows: usize, repeats: usize) -> Result<Vec<f64>, Failure> {
    let mut runs = vec![Vec::new(); WAYS.len()];
    for _ in 0..repeats {
        for (way, runs) in runs.iter_mut().enumerate() {
            runs.push(in_a_process(job, way, rows)?);
        }
    }
    let (rayon, groups, sum) = (median(&runs[0], 0), runs[0][0][2], runs[0][0][3]);
    print!("| {} | {rayon:.0} ms |", JOBS[job].0);
    for (name, own) in WAYS.iter().zip(&runs).skip(1) {
        let differs = |run: &Vec<f64>| run[2] != groups || (run[3] / sum - 1.0).abs() > 1e-9;
        if *name != "Freeing" && own.iter().any(differs) {
            return Err(format!("{name} gives another answer than rayon").into());
        }
        print!(" {:.2} ({:.0}) |", median(own, 0) / rayon, median(own, 1));
    }
    println!();
    Ok(runs.iter().map(|own| median(own, 0) / rayon).collect())
}

fn main() -> Result<(), Failure> {
    let arguments: Vec<String> =
        std::env::args().skip(1).filter(|flag| flag != "--bench").collect();
    let number = |at: usize| arguments.get(at).map(|text| text.parse::<usize>()).transpose();
    if arguments.first().is_some_and(|flag| flag == "--one") {
        let [job, way, rows] = [number(1)?, number(2)?, number(3)?].map(Option::unwrap_or_default);
        return Ok(JOBS[job].1(way, rows)?);
    }
    let (rows, repeats) = (number(0)?.unwrap_or(10_000_000), number(1)?.unwrap_or(5).max(1));
    println!("| Job | {} |\n|---|{}", WAYS.join(" | "), "--:|".repeat(WAYS.len()));
    let only = number(2)?;
    let jobs = (0..JOBS.len()).filter(|&job| only.is_none_or(|only| only == job));
    let ratios = jobs.map(|job| report(job, rows, repeats)).collect::<Result<Vec<_>, _>>()?;
    print!("| Geometric mean | |");
    for way in 1..WAYS.len() {
        let logarithms: f64 = ratios.iter().map(|job| job[way].ln()).sum();
        print!(" **{:.2}** |", (logarithms / ratios.len() as f64).exp());
    }
    println!();
    Ok(())
}
