//! The structure that docs/architecture.md describes.

use std::{fs, path::Path};

/// A folder imports only from those before it, and not from one in its own group.
const LAYERS: [&[&str]; 10] = [
    &["value"],
    &["runtime"],
    &["store"],
    &["access", "lease"],
    &["delivery", "event", "token"],
    &["alert"],
    &["job"],
    &["build", "workspace"],
    &["publish"],
    &["coordinator"],
];

/// The text of all files with this extension under `path`, without Rust's comments.
fn sources(path: &Path, extension: &str) -> String {
    if path.is_dir() {
        return fs::read_dir(path).unwrap().map(|entry| sources(&entry.unwrap().path(), extension)).collect();
    }
    let text = if path.extension().unwrap() == extension { fs::read_to_string(path).unwrap() } else { String::new() };
    text.lines().filter(|line| !line.trim_start().starts_with("//")).flat_map(|line| [line, "\n"]).collect()
}

#[test]
fn imports_between_folders_run_one_way() {
    assert_eq!(fs::read_dir("actors/src").unwrap().count(), LAYERS.concat().len() + 1);
    for (height, group) in LAYERS.iter().enumerate() {
        for folder in *group {
            let code = sources(&Path::new("actors/src").join(folder), "rs");
            let words = code.split(|c: char| !c.is_alphanumeric() && !"_:".contains(c));
            let roots = Vec::from_iter(
                words.filter_map(|word| Some(word.strip_prefix("crate::").unwrap_or(word).split_once("::")?.0)),
            );
            assert!(*folder == "value" || roots.contains(&"value") || roots.contains(&"runtime"));
            for other in LAYERS[height..].concat() {
                let is_own = other == *folder || Path::new(&format!("actors/src/{folder}/{other}.rs")).exists();
                assert!(is_own || !roots.contains(&other), "{folder} imports from {other}");
            }
        }
    }
}

#[test]
fn one_statement_changes_the_status_of_deployments() {
    let sql = sources(Path::new("actors/src"), "sql");
    let assignments = sql.split("UPDATE deployments").skip(1).map(|rest| rest.split(['=', ';']).next().unwrap());
    assert_eq!(assignments.filter(|columns| columns.contains("status")).count(), 1);
}
