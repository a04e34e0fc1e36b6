//! Imports point one way: between the crate's layers, and among the files of each folder.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::Visit;

/// A module's path from the crate's root, or an item's.
type Name = Vec<String>;

/// An entry of these folders imports only from those before it.
const ORDERS: [(&str, &str); 2] = [
    (
        "",
        "error column tuning options report schedule window coder expr aggregate combine kernel batch pipeline transforms testing manual",
    ),
    (
        "kernel",
        "bins rows keys slices order plan strategy memory context sample groups table clustered top_counts exchange local finish coarsen state stream run",
    ),
];

/// The circles that stay, because their types are themselves recursive.
const RECURSIVE: [(&str, &str); 1] = [
    // An element asks the registry for its members' coders, and the registry asks the element.
    ("coder", "element registry"),
];

/// What one file names.
#[derive(Default)]
struct Names {
    module: Name,
    used: Vec<Name>,
    /// What it passes on under its own name, which is no dependency unless it also uses it.
    exported: BTreeMap<String, Name>,
}

impl Names {
    fn absolute(&self, path: &[String]) -> Name {
        let ups = path.iter().take_while(|part| *part == "super").count();
        match path[0].as_str() {
            "crate" => path[1..].to_vec(),
            "self" => [&self.module, &path[1..]].concat(),
            _ => [&self.module[..self.module.len().saturating_sub(ups)], &path[ups..]].concat(),
        }
    }

    fn add_tree(&mut self, prefix: &[String], tree: &syn::UseTree, is_export: bool) {
        let longer = |part: &syn::Ident| [prefix, &[part.to_string()]].concat();
        let (item, alias) = match tree {
            syn::UseTree::Path(path) => {
                return self.add_tree(&longer(&path.ident), &path.tree, is_export);
            }
            syn::UseTree::Group(group) => {
                return group.items.iter().for_each(|tree| self.add_tree(prefix, tree, is_export));
            }
            syn::UseTree::Glob(_) => return self.used.push(self.absolute(prefix)),
            syn::UseTree::Name(name) => (&name.ident, &name.ident),
            syn::UseTree::Rename(name) => (&name.ident, &name.rename),
        };
        let name = self.absolute(&longer(item));
        match is_export {
            true => _ = self.exported.entry(alias.to_string()).or_insert(name),
            false => self.used.push(name),
        }
    }
}

impl Visit<'_> for Names {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_tree(&[], &item.tree, !matches!(item.vis, syn::Visibility::Inherited));
    }

    fn visit_path(&mut self, path: &syn::Path) {
        let parts: Name = path.segments.iter().map(|part| part.ident.to_string()).collect();
        self.used.push(self.absolute(&parts));
        syn::visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    /// Modules inside a file are its tests, or lists of exports.
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {}
}

fn read_folder(folder: &Path, module: &[String], files: &mut BTreeMap<Name, Names>) {
    for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
        let stem = path.file_stem().unwrap().to_str().unwrap();
        let module = match stem {
            "tests" => continue,
            "mod" | "lib" => module.to_vec(),
            _ => [module, &[stem.to_owned()]].concat(),
        };
        if path.is_dir() {
            read_folder(&path, &module, files);
        } else {
            let mut names = Names { module: module.clone(), ..Names::default() };
            names.visit_file(&syn::parse_file(&std::fs::read_to_string(&path).unwrap()).unwrap());
            files.insert(module, names);
        }
    }
}

/// The file that defines an item, through any re-exports.
fn home(files: &BTreeMap<Name, Names>, item: &[String]) -> Name {
    let known = (0..=item.len()).rfind(|&length| files.contains_key(&item[..length])).unwrap();
    match item.get(known).and_then(|name| files[&item[..known]].exported.get(name)) {
        Some(origin) if origin[..] != item[..=known] => home(files, origin),
        _ => item[..known].to_vec(),
    }
}

/// For each folder, which of its entries imports which. Its `mod.rs` is the entry "mod".
fn imports() -> BTreeMap<String, BTreeSet<(String, String)>> {
    let mut files = BTreeMap::new();
    read_folder(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../src"), &[], &mut files);
    let mut folders = BTreeMap::<_, BTreeSet<_>>::new();
    for (from, names) in &files {
        for to in names.used.iter().map(|item| home(&files, item)).filter(|to| to != from) {
            let shared = from.iter().zip(&to).take_while(|(a, b)| a == b).count();
            let entry = |name: &Name| name.get(shared).cloned().unwrap_or("mod".to_owned());
            folders.entry(from[..shared].join("/")).or_default().insert((entry(from), entry(&to)));
        }
    }
    folders
}

#[test]
fn layers_import_only_from_those_before_them() {
    let imports = imports();
    for (folder, order) in ORDERS {
        let place = |entry: &str| order.split(' ').chain(["mod"]).position(|known| known == entry);
        for (from, to) in &imports[folder] {
            assert!(place(to).is_some() && place(to) < place(from), "{folder}/{from} imports {to}");
        }
    }
}

#[test]
fn only_recursive_types_import_each_other() {
    let mut circles = Vec::new();
    for (folder, mut edges) in imports() {
        // What imports nothing, or is imported by nothing, is in no circle.
        loop {
            let all = edges.clone();
            edges.retain(|(from, to)| {
                all.iter().any(|(a, _)| a == to) && all.iter().any(|(_, b)| b == from)
            });
            if edges.len() == all.len() {
                break;
            }
        }
        let left: BTreeSet<_> = edges.into_iter().map(|(from, _)| from).collect();
        if !left.is_empty() {
            circles.push((folder, Vec::from_iter(left).join(" ")));
        }
    }
    assert_eq!(circles, RECURSIVE.map(|(folder, files)| (folder.to_owned(), files.to_owned())));
}
