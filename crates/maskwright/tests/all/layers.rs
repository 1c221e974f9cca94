//! Imports point one way: a module uses only those before it in its list.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The engine's folders and top-level files, from the lowest to the highest.
const ENGINE: &str = "error binding log fast_path store apply vocabulary tokenizer tables shared program \
    parser mask budget compiled matcher forced draft check warm_up pool masker batch testing";
/// The same for the grammar crate, and within its largest folder.
const GRAMMAR: &str = "error limits warning work side reorderings regular ir display regex \
    json_value json_escaped json_schema blocks fields fuse gbnf lark structural_tag sample";
const JSON_SCHEMA: &str = "value source options types scope keyword fault notes wrapper notation \
    sets read emit";

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => vec![path.to_owned()],
    }
}

/// The first name of each path that starts with `root`, also within `root::{a, b::{c}}`.
fn names_after<'c>(code: &'c str, root: &str) -> Vec<&'c str> {
    let name = |rest: &'c str| {
        rest.trim_start().split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("")
    };
    let mut names = Vec::new();
    for rest in code.split(root).skip(1) {
        names.push(name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (c, depth) {
                (_, ..=0) => break,
                ('{' | ',', 1) => names.push(name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names
}

/// A crate or a folder, whose modules have an order.
struct Layers<'l> {
    order: &'l str,
    /// The start of a path to one of its modules, from anywhere in the crate.
    path: &'l str,
    /// A name that it exports stands for the module that it takes the name from.
    exports: HashMap<&'l str, &'l str>,
}

impl<'l> Layers<'l> {
    fn new(order: &'l str, path: &'l str, root_code: &'l str) -> Self {
        let mut exports = HashMap::new();
        let uses = root_code
            .split("\npub")
            .filter_map(|rest| rest.lines().next()?.contains(" use ").then_some(rest));
        for export in uses.filter_map(|rest| rest.split_once(" use ")?.1.split(';').next()) {
            let module = export.split("::").next().unwrap();
            exports.extend(names_after(export, "::").into_iter().map(|name| (name, module)));
        }
        exports.remove("");
        Self { order, path, exports }
    }

    /// The imports of `code`, which is `depth` modules below the root, that do not point down.
    fn upward_imports(&self, layer: &str, depth: usize, code: &str) -> Vec<String> {
        let rank = |name: &str| self.order.split_whitespace().position(|layer| layer == name);
        let own = rank(layer).unwrap_or_else(|| panic!("give `{layer}` its place in the order"));
        let before_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or(code);
        let code =
            String::from_iter(before_tests.lines().filter(|line| !line.trim().starts_with("//")));
        let names = [names_after(&code, self.path), names_after(&code, &"super::".repeat(depth))];
        let modules =
            names.concat().into_iter().map(|name| *self.exports.get(name).unwrap_or(&name));
        modules.filter(|module| rank(module) > Some(own)).map(String::from).collect()
    }
}

#[test]
fn an_upward_import_is_found() {
    let layers = Layers::new(ENGINE, "crate::", "\npub use matcher::Matcher;");
    assert_eq!(layers.upward_imports("tables", 2, "use crate::{Result, mask::{A, B}};"), ["mask"]);
    assert_eq!(layers.upward_imports("mask", 1, "fn f(_: super::Matcher) {}"), ["matcher"]);
}

#[test]
fn no_module_imports_a_higher_one() {
    for (order, path, root_file) in [
        (ENGINE, "crate::", "src/lib.rs"),
        (GRAMMAR, "crate::", "../maskwright-grammar/src/lib.rs"),
        (JSON_SCHEMA, "crate::json_schema::", "../maskwright-grammar/src/json_schema/mod.rs"),
    ] {
        let root_file = Path::new(env!("CARGO_MANIFEST_DIR")).join(root_file);
        let (root, root_code) =
            (root_file.parent().unwrap(), fs::read_to_string(&root_file).unwrap());
        let layers = Layers::new(order, path, &root_code);
        for file in sources(root).into_iter().filter(|file| *file != root_file) {
            let path = file.strip_prefix(root).unwrap().with_extension("");
            let parts =
                Vec::from_iter(path.iter().filter_map(|it| it.to_str()).filter(|&it| it != "mod"));
            if file.extension() == Some("rs".as_ref()) && !parts.contains(&"tests") {
                let code = fs::read_to_string(&file).unwrap();
                let upward = layers.upward_imports(parts[0], parts.len(), &code);
                assert!(
                    upward.is_empty(),
                    "{} imports {upward:?}, which are above it",
                    file.display()
                );
            }
        }
    }
}
