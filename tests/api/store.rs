//! A store's folder: its names, its files and its errors. `store_model.rs` tries its answers.

use keyfold::Store;
use keyfold::arrow::array::{RecordBatch, Scalar};
use keyfold::arrow::datatypes::DataType;
use keyfold::prelude::*;
use tempfile::{TempDir, tempdir};

use crate::state::{fixture_path, fixtures, rows};
use crate::support::*;

fn sums() -> GroupBy {
    GroupBy::new(["k"]).aggregate("sum", Agg::sum("v"))
}

fn batch(keys: &[&str]) -> [RecordBatch; 1] {
    [table([
        ("k", texts(keys)),
        ("v", ints(1..=keys.len() as i64)),
        ("t", times(0..keys.len() as i64)),
    ])]
}

fn new_store(question: GroupBy) -> (TempDir, Store) {
    let folder = tempdir().unwrap();
    let store = Store::new(folder.path(), question);
    (folder, store)
}

#[test]
fn a_name_is_text_whatever_it_holds() -> keyfold::Result<()> {
    let folder = tempdir().unwrap();
    let store = Store::new(folder.path().join("a/b"), sums());
    assert_eq!(
        (store.names()?.len(), store.remove("none")?, shown(&store.ask(&sums())?)),
        (0, false, String::new())
    );
    let long = "日".repeat(300);
    let mut names = [
        "",
        ".",
        "..",
        "../x",
        "/etc/x",
        "A",
        "a",
        "%41",
        "~",
        "a\0b\n",
        ".keyfold",
        &long,
        &long[3..],
    ];
    for name in names {
        store.put(name, &batch(&["stale"])).and(store.put(name, &batch(&["x", "y"])))?;
    }
    names.sort_unstable();
    assert_eq!(store.names()?, names);
    assert_eq!(folder.path().join("a").read_dir().unwrap().count(), 1);
    assert_eq!(folder.path().join("a/b").read_dir().unwrap().count(), names.len());
    assert_eq!(store.erase(col("k").eq("x"))?, names.len());
    assert_eq!(shown(&store.ask(&sums())?), format!("y {}", 2 * names.len()));
    assert!(names.iter().all(|name| store.remove(name).unwrap()) && store.names()?.is_empty());
    refused!(Store::open(folder.path().join("typo")).names(), Io, "typo");
    Ok(())
}

#[test]
fn a_put_that_fails_leaves_the_old_part() -> keyfold::Result<()> {
    let (folder, store) = new_store(sums());
    store.put("day", &batch(&["x"]))?;
    let [good] = batch(&["y"]);
    refused!(
        store.put_stream("day", [Ok(good.clone()), Err(keyfold::Error::custom("cut off"))]),
        Custom
    );
    refused!(
        store.put("day", &[good, table([("k", texts(["z"])), ("v", texts(["1"]))])]),
        SchemaMismatch
    );
    Store::open(folder.path()).put("empty", &[])?;
    assert_eq!(shown(&store.ask(&sums())?), "x 1");
    Ok(())
}

#[test]
fn damaged_foreign_and_copied_files_are_named() -> keyfold::Result<()> {
    let (folder, store) = new_store(sums());
    store.put("good", &batch(&["x", "y"]))?;
    let good = std::fs::read(folder.path().join("good.keyfold")).unwrap();
    let with_file = |name: &str, bytes: &[u8]| {
        std::fs::write(folder.path().join(name), bytes).unwrap();
        let outcome = store.ask(&sums());
        std::fs::remove_file(folder.path().join(name)).unwrap();
        outcome
    };
    for place in (0..good.len()).step_by(7) {
        let mut damaged = good.clone();
        damaged[place] ^= 4;
        refused!(with_file("bad.keyfold", &damaged), InvalidState, "bad.keyfold");
    }
    refused!(with_file("bad.keyfold", b""), InvalidState, "bad.keyfold");
    refused!(with_file("notes.txt", b"hello"), InvalidState, "notes.txt");
    refused!(with_file("Good.keyfold", &good), InvalidState, "Good.keyfold");
    refused!(with_file("twin.keyfold", &good), InvalidState, "\"good\"", "\"twin\"");
    with_file(".DS_Store", b"").map(drop)
}

#[test]
fn only_what_is_asked_for_is_read() -> keyfold::Result<()> {
    let question =
        sums().aggregate("median", Agg::median("v")).window("t", FixedWindows::of(ms(1000)));
    let (folder, store) = new_store(question.clone());
    for second in 0..3 {
        let mut rng = fastrand::Rng::with_seed(7);
        let values = ints((0..20_000).map(|_| rng.i64(..) >> 24));
        store.put(
            &second.to_string(),
            &[table([
                ("k", texts(vec!["x"; 20_000])),
                ("v", values),
                ("t", times(vec![second * 1000; 20_000])),
            ])],
        )?;
    }
    let whole = shown(&store.ask(&sums())?);
    let path = folder.path().join("2.keyfold");
    let mut bytes = std::fs::read(&path).unwrap();
    bytes[60_000] ^= 1;
    std::fs::write(path, bytes).unwrap();
    refused!(store.ask(&question), InvalidState, "2.keyfold", "damaged");
    assert_eq!(shown(&store.ask(&sums())?), whole);
    let at = |time| Scalar::new(times([time]));
    assert_eq!(store.ask(&question.between(at(0), at(2000)))?.num_rows(), 2);
    Ok(())
}

#[test]
fn parts_that_lack_something_are_named() -> keyfold::Result<()> {
    let (folder, store) = new_store(sums());
    (0..100).try_for_each(|day| store.put(&format!("{day:03}"), &batch(&["x"])))?;
    let more =
        GroupBy::new(["t"]).aggregate("max", Agg::max("v")).aggregate("total", Agg::sum("v"));
    Store::new(folder.path(), more).put("june", &batch(&["x"]))?;
    assert_eq!(shown(&store.ask(&GroupBy::all().aggregate("sum", Agg::sum("v")))?), "101");
    refused!(
        store.ask(&GroupBy::all().aggregate("max", Agg::max("v"))),
        InvalidArgument,
        "\"000\"",
        "93 more",
        "\"099\""
    );
    refused!(store.ask(&sums()), InvalidArgument, "part \"june\"", "'k'");
    refused!(store.erase(col("k").eq("x")), InvalidArgument, "part \"june\"", "have been erased");
    refused!(store.erase(col("v").eq(1)), InvalidArgument, "\"v\" is no key");
    store.remove("june")?;
    assert_eq!(store.ask(&sums())?.num_rows(), 0);

    Store::new(folder.path(), sums().filter(col("v").gt(1))).put("picky", &batch(&["x", "x"]))?;
    refused!(store.ask(&sums()), InvalidArgument, "part \"picky\"", "'v' > 1");
    Ok(())
}

#[test]
fn no_byte_of_an_erased_key_is_left() -> keyfold::Result<()> {
    const SECRET: &str = "Zq8#wK2$vN9!pL4@xR7&";
    let (folder, store) = new_store(sums().aggregate("who", Agg::first("k")));
    let keys = as_type(&texts([SECRET, "somebody else altogether"]), &DataType::Utf8View);
    store.put("day", &[table([("k", keys), ("v", ints([1, 2]))])])?;
    std::fs::write(folder.path().join(".keyfold-draft-killed"), SECRET).unwrap();
    let holding = || {
        let files = folder
            .path()
            .read_dir()
            .unwrap()
            .map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files
            .filter(|bytes| bytes.windows(SECRET.len()).any(|some| some == SECRET.as_bytes()))
            .count()
    };
    assert_eq!(holding(), 2);
    assert_eq!((store.erase(col("k").eq(SECRET))?, holding()), (1, 0));
    Ok(())
}

#[test]
fn files_of_old_formats_are_parts_too() -> keyfold::Result<()> {
    let (saved, rest) = (rows().slice(0, 1000), rows().slice(1000, 500));
    for ((name, question), version) in
        fixtures().into_iter().flat_map(|each| [(each.clone(), 1), (each, 2)])
    {
        let (folder, store) = new_store(question.clone());
        std::fs::copy(fixture_path(version, name), folder.path().join("1.keyfold")).unwrap();
        store.put("2", std::slice::from_ref(&rest))?;
        for question in [question.clone(), question.filter(col("k").ne("b"))] {
            let wanted = run(&question, &[saved.clone(), rest.clone()])?;
            assert_eq!(
                format!("{:.9}", store.ask(&question.sorted())?),
                format!("{wanted:.9}"),
                "{name}"
            );
            store.erase(col("k").eq("b"))?;
        }
    }
    Ok(())
}

#[test]
fn erasing_an_old_part_runs_with_the_stores_options() -> keyfold::Result<()> {
    let cancelling = RunOptions::new().with_progress(|_| std::ops::ControlFlow::Break(()));
    let (name, question) = fixtures().into_iter().next().expect("there are fixtures");
    let (folder, store) = new_store(question.with_options(cancelling));
    let (fixture, part) = (fixture_path(2, name), folder.path().join("old.keyfold"));
    std::fs::copy(&fixture, &part).unwrap();
    refused!(store.erase(col("k").eq("b")), Cancelled);
    assert_eq!(std::fs::read(part).unwrap(), std::fs::read(fixture).unwrap());
    Ok(())
}
