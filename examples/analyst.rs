//! An analyst's everyday questions about the flights. The tests' figures are DuckDB's.

mod january;

use std::sync::Arc;
use std::time::Duration;

use january::Outcome;
use keyfold::arrow::array::{ArrayRef, Int64Array, RecordBatch};
use keyfold::arrow::compute::{concat_batches, kernels::cmp::gt};
use keyfold::prelude::*;

const HOUR: Duration = Duration::from_secs(3600);
const NEW_YORK: &str = "America/New_York";

/// The flights, with a column for whether each arrived over a quarter of an hour late.
fn flights() -> Outcome<RecordBatch> {
    let (schema, batches) = january::read()?;
    let all = concat_batches(&schema, &batches)?;
    let is_late: ArrayRef = Arc::new(gt(&all["arr_delay"], &Int64Array::new_scalar(15))?);
    let columns =
        schema.fields().iter().map(|field| field.name().as_str()).zip(all.columns().to_vec());
    Ok(RecordBatch::try_from_iter(columns.chain([("is_late", is_late)]))?)
}

fn ask(question: GroupBy) -> Outcome<Answer> {
    let flights = flights()?;
    Ok(question.sorted().run(flights.schema(), &[flights])?)
}

fn scorecard() -> GroupBy {
    GroupBy::new(["carrier"])
        .aggregate("flights", Agg::count())
        .aggregate("share_late", Agg::mean("is_late"))
        .aggregate("mean", Agg::mean("arr_delay"))
        .aggregate("p50", Agg::median("arr_delay"))
        .aggregate("p95", Agg::quantile("arr_delay", 0.95))
        .aggregate("planes", Agg::count_distinct("tailnum"))
}

fn worst_of_each_route() -> GroupBy {
    GroupBy::new(["origin", "dest"])
        .aggregate("delay", Agg::max("arr_delay"))
        .aggregate("carrier", Agg::max_by("carrier", "arr_delay"))
        .aggregate("flight", Agg::max_by("flight", "arr_delay"))
}

fn local_totals(windows: CalendarWindows) -> GroupBy {
    GroupBy::all()
        .window("time_hour", windows.with_time_zone(NEW_YORK))
        .aggregate("flights", Agg::count())
        .aggregate("miles", Agg::sum("distance"))
}

fn delay_over_seven_days() -> GroupBy {
    GroupBy::new(["carrier"])
        .window("time_hour", SlidingWindows::of(7 * 24 * HOUR).every(24 * HOUR))
        .aggregate("delay", Agg::mean("arr_delay"))
}

fn rotations() -> GroupBy {
    GroupBy::new(["tailnum"])
        .window("time_hour", Sessions::with_gap_duration(6 * HOUR))
        .aggregate("stops", Agg::to_list("dest").order_by("time_hour").order_by("minute"))
}

/// The mean of `(value, weight)` pairs.
struct WeightedMean;

impl CombineFn<(f64, f64)> for WeightedMean {
    type Acc = (f64, f64);
    type Out = f64;

    fn create(&self) -> (f64, f64) {
        (0.0, 0.0)
    }

    fn add(&self, acc: &mut (f64, f64), (value, weight): (f64, f64)) -> keyfold::Result<()> {
        self.merge(acc, (value * weight, weight))
    }

    fn merge(&self, acc: &mut (f64, f64), other: (f64, f64)) -> keyfold::Result<()> {
        *acc = (acc.0 + other.0, acc.1 + other.1);
        Ok(())
    }

    fn extract(&self, (sum, weight): (f64, f64)) -> keyfold::Result<f64> {
        Ok(sum / weight)
    }
}

fn delay_by_the_mile() -> GroupBy {
    GroupBy::new(["origin"])
        .aggregate("delay", Agg::custom(["arr_delay", "distance"], WeightedMean))
}

fn main() -> Outcome {
    let jobs = [
        ("Scorecard by carrier", scorecard()),
        ("The worst flight of each route", worst_of_each_route()),
        ("Totals by New York day", local_totals(CalendarWindows::days(1))),
        ("Totals by New York month", local_totals(CalendarWindows::months(1))),
        ("Delay over seven days", delay_over_seven_days()),
        ("Each aircraft's rotations", rotations()),
        ("Delay weighted by distance", delay_by_the_mile()),
    ];
    for (title, question) in jobs {
        println!("{title}\n{:.2}\n", ask(question)?);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use keyfold::testing::{assert_that, check_combine_fn};

    use super::*;

    /// The number of rows, and one of them as it prints.
    fn row(question: GroupBy, place: usize) -> (usize, String) {
        let answer = ask(question).unwrap();
        let line = format!("{answer:#.4}").lines().nth(3 + place).unwrap().to_owned();
        (
            answer.num_rows(),
            line.trim_matches('|').split('|').map(str::trim).collect::<Vec<_>>().join(" "),
        )
    }

    #[test]
    fn jobs_give_the_known_answers() {
        let known = [
            (scorecard(), 5, 16, "EV 4171 0.4019 25.1602 7.0000 134.0000 286"),
            (worst_of_each_route(), 1, 186, "EWR ATL 220 DL 1942"),
            (
                local_totals(CalendarWindows::days(1)),
                30,
                31,
                "2013-01-31T05:00:00Z 2013-02-01T05:00:00Z 928 920256",
            ),
            (
                local_totals(CalendarWindows::months(1)),
                0,
                1,
                "2013-01-01T05:00:00Z 2013-02-01T05:00:00Z 27004 27188805",
            ),
            (
                delay_over_seven_days(),
                10,
                571,
                "9E 2013-01-05T00:00:00Z 2013-01-12T00:00:00Z -5.8961",
            ),
            (
                rotations(),
                38,
                24135,
                "N10156 2013-01-10T11:00:00Z 2013-01-11T02:00:00Z [PIT, CHS, MSP]",
            ),
            (delay_by_the_mile(), 0, 3, "EWR 9.9852"),
        ];
        for (question, place, rows, text) in known {
            assert_eq!(row(question, place), (rows, text.to_owned()));
        }
    }

    #[test]
    fn a_pipeline_is_tested_on_values_in_memory() -> Outcome {
        let legs = [("JFK", (10.0, 300.0)), ("JFK", (50.0, 100.0)), ("EWR", (-5.0, 200.0))];
        let delays =
            Pipeline::new().apply(Create::of(legs))?.apply(Combine::per_key(WeightedMean))?;
        assert_that(&delays).contains_in_any_order([("EWR", -5.0), ("JFK", 20.0)])?;
        Ok(check_combine_fn(&WeightedMean, &legs.map(|(_, leg)| leg))?)
    }
}
