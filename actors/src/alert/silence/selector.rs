//! Whether an alert meets a list of conditions.

use regex::{Regex, RegexBuilder};

use crate::value::{AlertName, Error, Labels, Matcher, Result, Severity, Silence, Subject, Trusted, quote};

const MAX_CONDITIONS: usize = 100;
const MAX_BYTES: usize = 32 * 1024;
const MAX_COMPILED_BYTES: usize = 256 * 1024;

/// An alert as conditions see it.
#[derive(Clone, Copy)]
pub(crate) struct Target<'a> {
    pub name: &'a AlertName,
    pub subject: &'a Subject,
    pub severity: Severity,
    pub labels: Option<&'a Labels>,
}

impl Target<'_> {
    /// A label that it lacks is empty, except for those that stand for its fields.
    pub fn label(&self, label: &str) -> &str {
        match (self.labels.and_then(|labels| labels.get(label)), label) {
            (Some(value), _) => value,
            (None, "alertname") => self.name.as_str(),
            (None, "subject") => self.subject.as_str(),
            (None, "severity") if self.labels.is_none() => self.severity.as_str(),
            _ => "",
        }
    }
}

#[derive(Clone)]
pub(super) enum Test {
    Text(String),
    TextInAnyCase(String),
    Pattern(Regex),
}

#[derive(Clone)]
pub(super) struct Condition {
    pub label: String,
    pub test: Test,
    pub must_pass: bool,
}

impl Condition {
    fn new(matcher: &Matcher, in_any_case: bool) -> Result<Self> {
        let Matcher { label, is_equal, is_regex, value } = matcher;
        if label.is_empty() || label.contains('\0') || value.contains('\0') {
            return Err(Error::invalid("A condition has an empty label or a NUL character. Mend it."));
        }
        let compile = |pattern: &str| RegexBuilder::new(pattern).size_limit(MAX_COMPILED_BYTES).build();
        let test = match (is_regex, in_any_case) {
            (false, false) => Test::Text(value.clone()),
            (false, true) => Test::TextInAnyCase(value.clone()),
            // By itself first, since `a)|(b` would get out of the anchors.
            (true, _) => Test::Pattern(
                compile(value)
                    .and_then(|_| compile(&format!("^(?s{}:{value})$", if in_any_case { "i" } else { "" })))
                    .map_err(|error| {
                        let cause = error.to_string();
                        let cause = cause.lines().last().unwrap_or_default().trim_prefix("error: ").trim_suffix('.');
                        Error::invalid(format!(
                            "{} is not a usable regular expression: {cause}. Mend it.",
                            quote(value)
                        ))
                    })?,
            ),
        };
        Ok(Self { label: label.clone(), test, must_pass: *is_equal })
    }

    pub fn is_met_by(&self, value: &str) -> bool {
        self.must_pass
            == match &self.test {
                Test::Text(text) => text == value,
                Test::TextInAnyCase(text) => text.eq_ignore_ascii_case(value),
                Test::Pattern(pattern) => pattern.is_match(value),
            }
    }
}

#[derive(Clone)]
pub(crate) struct Selector(pub(super) Vec<Condition>);

impl Selector {
    pub fn new(matchers: &[Matcher]) -> Result<Self> {
        Self::compile(matchers, false)
    }

    pub(super) fn of(silence: &Silence) -> Result<Self> {
        Self::compile(&silence.all_matchers(), silence.name.is_some())
    }

    fn compile(matchers: &[Matcher], first_in_any_case: bool) -> Result<Self> {
        if matchers.len() > MAX_CONDITIONS
            || matchers.iter().map(|it| it.label.len() + it.value.len()).sum::<usize>() > MAX_BYTES
        {
            return Err(Error::invalid(format!(
                "There may be {MAX_CONDITIONS} conditions, of {} KiB in all. Remove some.",
                MAX_BYTES / 1024
            )));
        }
        let conditions =
            matchers.iter().enumerate().map(|(at, matcher)| Condition::new(matcher, at == 0 && first_in_any_case));
        conditions.collect::<Result<_>>().map(Self)
    }

    pub fn matches(&self, target: Target) -> bool {
        self.0.iter().all(|condition| condition.is_met_by(target.label(&condition.label)))
    }

    /// Whether one text meets each condition.
    pub fn fits(&self, text: &str) -> bool {
        self.0.iter().all(|condition| condition.is_met_by(text))
    }

    /// Whether it matches an alert that has nothing but names that nobody would choose, whatever its severity.
    pub(super) fn matches_anything(&self) -> bool {
        let (no_labels, texts) = (Labels::new(), ["~Q7 z~", "Zq7_xW"]);
        let matches = |name: &str, subject: &str, labels| {
            let (name, subject) = (&AlertName::trusted(name.into()), &Subject::trusted(subject.into()));
            Severity::ALL[1..].iter().all(|&severity| self.matches(Target { name, subject, severity, labels }))
        };
        texts
            .iter()
            .any(|text| matches(text, "", Some(&no_labels)) || matches(text, "", None) || matches(text, text, None))
    }
}
