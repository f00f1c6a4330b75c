//! Finds what keeps a script from running, where the system's own error would mislead.

use std::{ffi::OsStr, fs::File, io::Read, path::Path};

const SHELLS: [&str; 6] = ["sh", "bash", "dash", "ash", "ksh", "zsh"];

/// The cause and the step, if `arguments` run a script that is saved wrongly or whose interpreter is missing.
pub(super) fn defect(arguments: &[String], folder: &Path, search_path: Option<&OsStr>) -> Option<String> {
    let find = |program: &str| which::which_in(program, search_path, folder).ok();
    let (program, rest) = arguments.split_first()?;
    let given_to_shell = rest.iter().find(|argument| folder.join(argument).is_file()).filter(|_| is_shell(program));
    let (name, path) = match given_to_shell {
        Some(script) => (script, folder.join(script)),
        None => (program, find(program)?),
    };
    let mut start = Vec::new();
    File::open(path).ok()?.take(4096).read_to_end(&mut start).ok()?;
    let start = String::from_utf8_lossy(&start);
    let first_line = start.split('\n').next().filter(|line| !line.contains('\0'))?;
    if first_line.ends_with('\r') {
        return Some(format!(
            "{name} has Windows line endings (CRLF). Save it with LF, as `sed -i 's/\\r$//' {name}` does."
        ));
    }
    if first_line.starts_with('\u{feff}') {
        return Some(format!("{name} starts with a byte order mark (BOM). Save it as UTF-8 without one."));
    }
    let mut words = first_line.strip_prefix("#!").filter(|_| given_to_shell.is_none())?.split_whitespace();
    let mut interpreter = words.next()?;
    let mut is_missing = !folder.join(interpreter).exists();
    if !is_missing && interpreter.ends_with("/env") && search_path.is_some() {
        // Other options, variables and quotes can change what `env` looks for, and where.
        let is_plain = |word: &&str| !word.starts_with('-') && !word.contains(['=', '$', '"', '\'', '\\']);
        interpreter = words.find(|word| *word != "-S").filter(is_plain)?;
        is_missing = find(interpreter).is_none();
    }
    is_missing.then(|| {
        format!("{name} needs {interpreter}, which is not installed. Install it, or change the script's first line.")
    })
}

fn is_shell(program: &str) -> bool {
    program.rsplit('/').next().is_some_and(|name| SHELLS.contains(&name))
}
