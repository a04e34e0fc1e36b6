//! Sorts an answer in memory, in parallel. A sample of its rows cuts the order into ranges, each
//! batch is dealt out among those, and each range is then sorted apart from the rest.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow_select::concat::concat_batches;

use super::runs::merge_sorted;
use super::sort::{first_ranks, row_bytes, sort_batch, sort_keys, word_at};
use crate::column::{ByteColumn, Padded, batch, gather};
use crate::error::Result;
use crate::kernel::bins::Bins;
use crate::kernel::context::Context;

/// With this many samples for each range, nearly every range is within half of the mean size.
const SAMPLES_A_RANGE: usize = 16;
const MOST_RANGES: usize = 1024;

pub fn sort_all(
    cx: &Arc<Context>,
    batches: Vec<RecordBatch>,
    threads: usize,
) -> Result<Vec<RecordBatch>> {
    let rows: usize = batches.iter().map(RecordBatch::num_rows).sum();
    let bytes: usize = batches.iter().map(|batch| batch.num_rows() * row_bytes(batch)).sum();
    let mut count = rows.div_ceil(cx.tuning.output_rows);
    if count > 1 {
        count = count.max(4 * threads);
    }
    count = count.max(2 * bytes / cx.batch_bytes()).min(MOST_RANGES).min(rows);
    if count <= 1 {
        return sort_range(cx, batches);
    }
    let step = (rows / (SAMPLES_A_RANGE * count)).max(1);
    let sample = cx.team.map(threads, &batches, |all| {
        take(all, (0..all.num_rows() as u32).step_by(step).collect())
    })?;
    let bounds = Bounds::new(cx, sample, count)?;
    let dealt = cx.team.map(threads, batches, |all| {
        let bins =
            Bins::new(&bounds.ranges(cx, &all)?, bounds.words.len() + 1, |range| range as usize);
        Ok((take(&all, bins.order)?, bins.bounds))
    })?;
    let sorted = cx.team.map(threads, 0..=bounds.words.len(), |range| {
        let parts = dealt.iter().filter(|(_, ends)| ends[range] < ends[range + 1]);
        let part = |(all, ends): &(RecordBatch, Vec<u32>)| {
            all.slice(ends[range] as usize, (ends[range + 1] - ends[range]) as usize)
        };
        sort_range(cx, parts.map(part).collect())
    })?;
    cx.team.map(threads, dealt, |_| Ok(()))?;
    Ok(sorted.into_iter().flatten().collect())
}

fn take(all: &RecordBatch, rows: Vec<u32>) -> Result<RecordBatch> {
    let count = rows.len();
    batch(all.schema(), gather(all.columns(), rows)?, count)
}

fn sort_range(cx: &Arc<Context>, parts: Vec<RecordBatch>) -> Result<Vec<RecordBatch>> {
    let bytes: usize = parts.iter().map(|part| part.num_rows() * row_bytes(part)).sum();
    if parts.len() > 1 && bytes <= cx.batch_bytes() {
        return Ok(vec![sort_batch(cx, &concat_batches(&cx.results_schema, &parts)?)?]);
    }
    merge_sorted(cx, parts.iter().map(|part| sort_batch(cx, part)).collect::<Result<_>>()?)
}

/// The first row of each range but the first.
struct Bounds {
    keys: Vec<Vec<u8>>,
    /// Each bound's first rank, or else its word after the `prefix` that all the keys share.
    words: Vec<u64>,
    prefix: Vec<u8>,
}

impl Bounds {
    fn new(cx: &Context, sample: Vec<RecordBatch>, ranges: usize) -> Result<Self> {
        let encode = |part| Ok((first_ranks(cx, part)?, sort_keys(cx, part)?));
        let encoded: Vec<(_, ByteColumn)> = sample.iter().map(encode).collect::<Result<_>>()?;
        let mut rows = Vec::new();
        for (part, (ranks, keys)) in sample.iter().zip(&encoded) {
            rows.extend(
                (0..part.num_rows())
                    .map(|row| (ranks.as_ref().map(|ranks| ranks[row]), keys.padded(row))),
            );
        }
        rows.sort_unstable_by_key(|(rank, key)| (*rank, key.bytes()));
        let step = rows.len().div_ceil(ranges);
        let (first, last) = (rows[0].1.bytes(), rows[rows.len() - 1].1.bytes());
        let shared = first.iter().zip(last).take_while(|(a, b)| a == b).count();
        let chosen = rows.iter().step_by(step).skip(1);
        let word = |(rank, key): &(Option<u64>, Padded<'_>)| {
            rank.unwrap_or(key.skip(shared).first_word().swap_bytes())
        };
        Ok(Self {
            words: chosen.clone().map(word).collect(),
            keys: chosen.map(|(_, key)| key.bytes().to_vec()).collect(),
            prefix: first[..shared].to_vec(),
        })
    }

    /// The range of each row.
    fn ranges(&self, cx: &Context, batch: &RecordBatch) -> Result<Vec<u32>> {
        let mut keys = None;
        let words = match first_ranks(cx, batch)? {
            Some(ranks) => ranks,
            None => {
                let keys = keys.insert(sort_keys(cx, batch)?);
                let word = |row| match keys.value(row) {
                    key if key.starts_with(&self.prefix) => word_at(keys, row, self.prefix.len()),
                    key => {
                        if *key < *self.prefix {
                            0
                        } else {
                            u64::MAX
                        }
                    }
                };
                (0..batch.num_rows()).map(word).collect()
            }
        };
        let before = |word: &u64| self.words.partition_point(|bound| bound < word) as u32;
        let mut ranges: Vec<_> = words.iter().map(before).collect();
        for (row, (range, word)) in ranges.iter_mut().zip(&words).enumerate() {
            let later = &self.words[*range as usize..];
            if later.first() == Some(word) {
                let keys = match &keys {
                    Some(keys) => keys,
                    None => keys.insert(sort_keys(cx, batch)?),
                };
                let tied =
                    &self.keys[*range as usize..][..later.partition_point(|bound| bound == word)];
                *range += tied.partition_point(|bound| **bound <= *keys.value(row)) as u32;
            }
        }
        Ok(ranges)
    }
}
