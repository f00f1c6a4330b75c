//! Puts parsers' errors into the user's words: they name Rust's types, which mean nothing to a caller.

use std::{fmt::Display, str::FromStr};

/// What a parser says that it expected, and the same for people.
const EXPECTED: &[(&str, &str)] = &[
    ("a nonzero", "a whole number, 1 or more"),
    ("u32", "a whole number from 0 to 4294967295"),
    ("u64", "a whole number, 0 or more"),
    ("usize", "a whole number, 0 or more"),
    ("i64", "a whole number"),
    ("a boolean", "true or false"),
    ("a string", "text in quotes"),
    ("a sequence", "a list in square brackets"),
    ("a map", "a table of keys and values"),
    ("struct ", "a table of keys and values"),
    ("a formatted UUID", "an id, as text in quotes"),
];

/// Whole messages of the standard library and of the UUID parser.
const MESSAGES: &[(&str, &str)] = &[
    ("invalid digit found", "this must be a whole number within its range, in digits only"),
    ("cannot parse integer from empty", "this is empty, and must be a whole number"),
    ("number too large", "this number is too large. Use a smaller one"),
    ("number too small", "this number is too small. Use a larger one"),
    ("number would be zero", "this must be 1 or more"),
    ("UUID parsing failed", NOT_AN_ID),
    ("invalid character", NOT_AN_ID),
    ("invalid length", NOT_AN_ID),
    ("invalid group", NOT_AN_ID),
];
const NOT_AN_ID: &str = "this is not an id. Copy a whole one, such as 0198c0de-5e7a-7b3c-9d4e-2f6a8b1c3d5e";

/// A value of the wrong kind is not quoted, since it can be a misplaced secret.
pub fn plain(message: &str) -> String {
    if let Some((found, expected)) = message.rsplit_once(", expected ")
        && (found.starts_with("invalid type") || found.starts_with("invalid value"))
    {
        return format!("this must be {}", translate(EXPECTED, expected));
    }
    translate(MESSAGES, message).to_owned()
}

fn translate<'a>(table: &[(&str, &'a str)], text: &'a str) -> &'a str {
    table.iter().find(|(start, _)| text.starts_with(start)).map_or(text, |(_, plain)| plain)
}

/// Reads an argument of the command line.
pub fn parse<T: FromStr<Err: Display>>(text: &str) -> Result<T, String> {
    text.trim().parse().map_err(|error: T::Err| plain(&error.to_string()))
}
