//! A tokio service that answers questions about flights while they arrive over a slow line. It needs
//! the crates `tokio` and `futures`, and keyfold's feature `async`.

mod january;

use std::io;
use std::time::Duration;

use futures::{Stream, StreamExt, stream};
use january::Outcome;
use keyfold::arrow::array::RecordBatch;
use keyfold::arrow::datatypes::SchemaRef;
use keyfold::prelude::*;
use tokio::time::{sleep, timeout};

/// Stands for a download, which may break off after some batches.
fn download(
    batches: &[RecordBatch],
    breaks_after: Option<usize>,
) -> impl Stream<Item = io::Result<RecordBatch>> + use<> {
    stream::iter(batches.to_vec()).enumerate().then(move |(number, batch)| async move {
        sleep(Duration::from_millis(20)).await;
        if Some(number) == breaks_after {
            Err(io::ErrorKind::ConnectionReset.into())
        } else {
            Ok(batch)
        }
    })
}

/// What a request's handler does. If its future is dropped, the work stops.
async fn flights_by_airport(
    schema: SchemaRef,
    flights: impl Stream<Item = io::Result<RecordBatch>>,
) -> keyfold::Result<Vec<(String, i64)>> {
    let question = GroupBy::new(["origin"]).aggregate("flights", Agg::count()).sorted();
    question.run_stream(schema, flights)?.into_answer().await?.rows()
}

/// What three requests come to: a whole download, one that breaks off, and one whose client gives up.
async fn three_requests() -> Outcome<[String; 3]> {
    let (schema, batches) = january::read()?;
    let request =
        |breaks_after| flights_by_airport(schema.clone(), download(&batches, breaks_after));
    let (whole, broken) = (tokio::spawn(request(None)), tokio::spawn(request(Some(2))));
    let impatient = timeout(Duration::from_millis(1), request(None)).await;
    let report = |rows: keyfold::Result<Vec<(String, i64)>>| match rows {
        Ok(rows) => format!("{rows:?}"),
        Err(error) => format!("failed: {error}"),
    };
    Ok([
        report(whole.await?),
        report(broken.await?),
        impatient.map_or("cancelled".to_owned(), report),
    ])
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome {
    three_requests().await?.iter().for_each(|outcome| println!("{outcome}"));
    Ok(())
}

#[tokio::test]
async fn only_a_whole_download_has_an_answer() -> Outcome {
    let expected = [
        r#"[("EWR", 9893), ("JFK", 9161), ("LGA", 7950)]"#,
        "failed: connection reset",
        "cancelled",
    ];
    assert_eq!(three_requests().await?, expected);
    Ok(())
}
