//! The one row of a question with no keys, and a rollup's total, when no row is picked.

use keyfold::arrow::array::RecordBatch;
use keyfold::combine::fold;
use keyfold::prelude::*;

use crate::support::*;

fn rows() -> RecordBatch {
    table([("k", texts(["a", "b"])), ("v", ints([1, 2])), ("t", times([0, 1]))])
}

fn with_aggregates(question: GroupBy) -> GroupBy {
    let sum = fold(0, |sum, value: i64| sum + value, |a, b| a + b);
    let all = [
        Agg::count(),
        Agg::sum("v"),
        Agg::count_distinct("k"),
        Agg::to_list("v"),
        Agg::custom(["v"], sum),
    ];
    all.into_iter().zip('p'..).fold(question, |question, (agg, name)| question.aggregate(name, agg))
}

#[test]
fn a_total_of_no_rows_has_counts_of_zero() -> keyfold::Result<()> {
    let none = |question| with_aggregates(question).filter(col("v").gt(5));
    for (question, expected) in [
        (GroupBy::all(), "0 null 0 null 0"),
        (GroupBy::all().window("t", GlobalWindows), "0 null 0 null 0"),
        (GroupBy::rollup(["k"]), "null 1 0 null 0 null 0"),
        (
            GroupBy::cube(["k", "v"]).order_by_descending("p").limit(3),
            "null null 3 0 null 0 null 0",
        ),
        (GroupBy::all().having(col("p").gt(0)), ""),
        (GroupBy::grouping_sets([["k"]]), ""),
        (GroupBy::new(["k"]), ""),
        (GroupBy::all().window("t", FixedWindows::of(ms(5))), ""),
    ] {
        let question = none(question);
        assert_eq!(ask(&question, &[rows()]), expected, "{question:?}");
        assert_eq!(shown(&question.run(rows().schema(), &[])?), expected, "{question:?}");
        assert_eq!(shown(&merged(&question, &[rows(), rows()])?), expected, "{question:?}");
    }
    let mut by_key = with_aggregates(GroupBy::new(["k"])).start(rows().schema())?;
    by_key.push(&rows())?;
    let total = GroupBy::all().aggregate("n", Agg::count()).filter(col("k").eq("c"));
    assert_eq!(shown(&by_key.ask(&total)?), "0");
    Ok(())
}

#[test]
fn only_one_partition_gives_the_total() -> keyfold::Result<()> {
    let questions = [GroupBy::all(), GroupBy::rollup(["k"])].map(with_aggregates);
    for (question, least) in questions.iter().flat_map(|question| [(question, 0), (question, 5)]) {
        let question = question.clone().filter(col("v").gt(least));
        let start = |source| question.clone().with_source(source).start(rows().schema());
        let mut sender = start(1)?;
        sender.push(&rows())?;
        let partitions = Vec::from_iter(sender.state_partitions(7)?.into_iter().enumerate());
        let pieces = sender.into_state_pieces(7, 1)?;
        let pieces =
            pieces.map(|piece| piece.map(|piece| (piece.partition(), piece.state().clone())));
        for parts in [partitions, pieces.collect::<keyfold::Result<_>>()?] {
            let mut receivers = [0; 7].map(|source| start(source).unwrap());
            parts.iter().try_for_each(|(place, state)| receivers[*place].merge(state))?;
            let answers = receivers.map(|receiver| receiver.finish().unwrap().num_rows());
            assert_eq!(answers.iter().sum::<usize>(), run(&question, &[rows()])?.num_rows());
        }
    }
    Ok(())
}
