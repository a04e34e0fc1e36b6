use keyfold::prelude::*;

fn main() {
    let _ = Create::of([true, "two"]);
    let _ = Create::timestamped([TimestampedValue::of(true, 0), TimestampedValue::of("two", 0)]);
}
