//! A program on arrow 59.

#[cfg(doctest)]
#[doc = include_str!("../../../docs/other-arrow.md")]
struct Page;

#[cfg(test)]
#[expect(unsafe_code, reason = "only the caller can vouch for a type of another version")]
mod tests {
    use std::sync::Arc;

    use arrow_array::cast::AsArray;
    use arrow_array::ffi_stream::{ArrowArrayStreamReader, FFI_ArrowArrayStream};
    use arrow_array::types::Int64Type;
    use arrow_array::{ArrayRef, Int64Array, RecordBatch, RecordBatchIterator, StringArray};
    use keyfold::arrow::array::{Array, RecordBatchReader};
    use keyfold::prelude::*;

    fn sales(units: Vec<i64>) -> RecordBatch {
        let sellers = Arc::new(StringArray::from(vec!["ann"; units.len()])) as ArrayRef;
        RecordBatch::try_from_iter([
            ("seller", sellers),
            ("units", Arc::new(Int64Array::from(units))),
        ])
        .unwrap()
    }

    fn handed_over(batch: &RecordBatch) -> keyfold::Result<impl RecordBatchReader + use<>> {
        let reader = RecordBatchIterator::new([Ok(batch.clone())], batch.schema());
        // SAFETY: it is arrow 59's stream.
        unsafe { keyfold::from_c_stream(FFI_ArrowArrayStream::new(Box::new(reader))) }
    }

    fn totals() -> GroupBy {
        GroupBy::new(["seller"]).aggregate("units", Agg::sum("units"))
    }

    #[test]
    fn no_data_is_copied_either_way() -> keyfold::Result<()> {
        let theirs = |batch: &RecordBatch| {
            batch["units"].as_primitive::<Int64Type>().values().as_ptr().addr()
        };
        let ours = |batch: &keyfold::arrow::array::RecordBatch| {
            batch["units"].to_data().buffers()[0].as_ptr().addr()
        };
        let batch = sales(vec![1, 2]);
        assert_eq!(ours(&handed_over(&batch)?.next().unwrap()?), theirs(&batch));

        let answer = totals().run_reader(handed_over(&batch)?)?;
        let address = ours(&answer.batches()[0]);
        // SAFETY: the reader takes arrow 59's stream.
        let read = ArrowArrayStreamReader::try_new(unsafe { answer.into_c_stream() }?)
            .unwrap()
            .next()
            .unwrap()
            .unwrap();
        assert_eq!(
            (theirs(&read), read["units"].as_primitive::<Int64Type>().value(0)),
            (address, 3)
        );
        Ok(())
    }

    #[test]
    fn a_late_error_reaches_the_other_reader() -> keyfold::Result<()> {
        let reader = handed_over(&sales(vec![i64::MAX, 1]))?;
        let mut running = totals().start(reader.schema())?;
        running.push_stream(reader)?;
        // SAFETY: the reader takes arrow 59's stream.
        let stream = unsafe { running.finish_stream()?.into_c_stream() }?;
        let mut read = ArrowArrayStreamReader::try_new(stream).unwrap();
        assert!(read.next().unwrap().unwrap_err().to_string().contains("overflows"));
        Ok(())
    }

    #[test]
    fn only_a_live_c_stream_is_taken() -> keyfold::Result<()> {
        let answer = totals().run_reader(handed_over(&sales(vec![1]))?)?;
        // SAFETY: an array's name is not a stream's, so nothing is moved, and the last is a stream.
        unsafe {
            let error = keyfold::from_c_stream([0_usize; 5]).map(drop).unwrap_err();
            assert!(error.to_string().contains("FFI_ArrowArrayStream"), "{error}");
            assert!(answer.into_c_stream::<[usize; 5]>().is_err());
            assert!(keyfold::from_c_stream(FFI_ArrowArrayStream::empty()).is_err());
        }
        Ok(())
    }
}
