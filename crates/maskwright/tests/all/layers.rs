//! Imports point one way: a module of the engine uses only those before it in [`LAYERS`].

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// The engine's folders and top-level files, from the lowest to the highest.
const LAYERS: &str = "error log fast_path store apply vocabulary tokenizer tables shared program \
    parser mask budget compiled matcher forced draft check warm_up pool masker batch testing";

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

/// The imports of `code`, which is `depth` modules below the root, that do not point down.
fn upward_imports(
    layer: &str,
    depth: usize,
    code: &str,
    exports: &HashMap<&str, &str>,
) -> Vec<String> {
    let rank = |name: &str| LAYERS.split_whitespace().position(|layer| layer == name);
    let own = rank(layer).unwrap_or_else(|| panic!("give `{layer}` its place in LAYERS"));
    let before_tests = code.split("#[cfg(test)]\nmod tests {").next().unwrap_or(code);
    let code =
        String::from_iter(before_tests.lines().filter(|line| !line.trim().starts_with("//")));
    let names = [names_after(&code, "crate::"), names_after(&code, &"super::".repeat(depth))];
    let modules = names.concat().into_iter().map(|name| *exports.get(name).unwrap_or(&name));
    modules.filter(|module| rank(module) > Some(own)).map(String::from).collect()
}

#[test]
fn no_module_imports_a_higher_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let lib = fs::read_to_string(root.join("lib.rs")).unwrap();
    // A public name stands for the module that `lib.rs` takes it from.
    let mut exports = HashMap::new();
    for export in lib.split("pub use ").skip(1).filter_map(|rest| rest.split(';').next()) {
        let module = export.split("::").next().unwrap();
        exports.extend(names_after(export, "::").into_iter().map(|name| (name, module)));
    }
    exports.remove("");
    assert_eq!(
        upward_imports("tables", 2, "use crate::{Result, mask::{A, B}};", &exports),
        ["mask"]
    );
    assert_eq!(upward_imports("mask", 1, "fn f(_: super::Matcher) {}", &exports), ["matcher"]);

    for file in sources(&root) {
        let path = file.strip_prefix(&root).unwrap().with_extension("");
        let parts =
            Vec::from_iter(path.iter().filter_map(|it| it.to_str()).filter(|&it| it != "mod"));
        if parts != ["lib"] && !parts.contains(&"tests") {
            let code = fs::read_to_string(&file).unwrap();
            let upward = upward_imports(parts[0], parts.len(), &code, &exports);
            assert!(upward.is_empty(), "{} imports {upward:?}, which are above it", file.display());
        }
    }
}
