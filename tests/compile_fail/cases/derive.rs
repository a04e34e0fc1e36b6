use keyfold::prelude::*;

#[derive(Element)]
enum Shape {
    Circle(f64),
}

#[derive(Element)]
struct Borrowed<'a> {
    name: &'a str,
}

#[derive(Element)]
struct Tree {
    children: Vec<Tree>,
}

fn main() {}
