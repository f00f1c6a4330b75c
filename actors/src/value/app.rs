//! An app, and the names in a publish.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Deployment, Error, Hold, digest, identifier, line, quote, text_type};

const MAX_SLUG: usize = 63;

/// An app and the deployments that matter now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct App {
    pub app: AppId,
    pub slug: Slug,
    /// The latest successful deployment.
    #[schema(required)]
    pub live: Option<Deployment>,
    /// The holder: building, or waiting for room.
    pub running: Option<Deployment>,
    /// The successor.
    pub queued: Option<Deployment>,
    pub frozen: Option<Hold>,
    /// The highest that was accepted. A publish with a lower one is refused.
    pub sequence: Option<i64>,
    /// Set while the replica or the caller that runs the holder is not heard from.
    pub absence: Option<Absence>,
}

/// The time for which a build's owner has not been heard from.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[non_exhaustive]
pub struct Absence {
    pub since: Option<Timestamp>,
    /// When the build is abandoned, unless its owner is back by then. Null for one that another replica will adopt.
    pub abandoned_at: Option<Timestamp>,
}

text_type!(
    /// The platform's own id of an app. Letter case matters.
    AppId,
    |text| identifier("app id", text)
);

text_type!(
    /// App ids, with `*` for any text.
    AppPattern,
    |text| identifier("app pattern", &text.replace('*', "x")).map(|_| text.trim().to_owned()).map_err(|_| {
        Error::invalid(format!("{} is not an app pattern. Write an app id, with * for any text.", quote(text)))
    })
);

impl AppPattern {
    pub fn matches(&self, app: &AppId) -> bool {
        fits(&self.0, app.as_str())
    }

    /// Whether it matches every app that `other` matches.
    pub(crate) fn covers(&self, other: &Self) -> bool {
        fits(&self.0, &other.0)
    }

    /// The slugs that its apps get at first.
    pub(crate) fn slugs(&self) -> SlugPattern {
        SlugPattern(if self.0.contains('*') { hyphenated(&self.0) } else { AppId(self.0.clone()).default_slug().0 })
    }
}

/// If `text` is a pattern too, only a `*` matches its `*`.
fn fits(pattern: &str, text: &str) -> bool {
    match pattern.split_once('*') {
        None => pattern == text,
        Some((start, "")) => text.starts_with(start),
        Some(_) => wildmatch::WildMatch::new(pattern).matches(text),
    }
}

fn hyphenated(id: &str) -> String {
    Vec::from_iter(id.split(['.', '_', '-']).filter(|word| !word.is_empty())).join("-").to_ascii_lowercase()
}

text_type!(
    /// Slugs, with `*` for any text.
    SlugPattern,
    |text| {
        let pattern = text.trim().to_ascii_lowercase();
        let is_plain = pattern.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-*".contains(&byte));
        if is_plain && (1..=MAX_SLUG).contains(&pattern.len()) {
            return Ok(pattern);
        }
        Err(Error::invalid(format!(
            "{} is not a slug pattern. Use letters, digits and '-', with * for any text.",
            quote(text)
        )))
    }
);

impl SlugPattern {
    pub fn matches(&self, slug: &Slug) -> bool {
        fits(&self.0, slug.as_str())
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        fits(&self.0, &other.0)
    }
}

text_type!(
    /// An app's link name: a DNS label, in lower case.
    Slug,
    |text| {
        let slug = text.trim().to_ascii_lowercase();
        let plain = slug.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let hyphens_fit = !slug.starts_with('-') && !slug.ends_with('-') && slug.get(2..4) != Some("--");
        if plain && hyphens_fit && (1..=MAX_SLUG).contains(&slug.len()) {
            return Ok(slug);
        }
        Err(Error::invalid(format!(
            "{} is not a valid slug. Use 1 to 63 letters, digits or '-', with no '-' first or last, and no '--' \
             as third and fourth character.",
            quote(text)
        )))
    }
);

impl AppId {
    /// For an app that needs a slug while another app has its default one.
    pub(crate) fn spare_slug(&self) -> Slug {
        let slug = self.default_slug().0;
        Slug(format!(
            "{}-{}",
            slug[..slug.len().min(MAX_SLUG - 9)].trim_suffix('-'),
            &digest(&[&self.0, ""]).to_string()[..8]
        ))
    }

    /// The slug of a first publish that names none.
    pub(crate) fn default_slug(&self) -> Slug {
        self.0.parse().unwrap_or_else(|_| {
            let mut slug = hyphenated(&self.0);
            if slug.len() > MAX_SLUG {
                // Long ids often differ only at their ends.
                slug = format!("{}-{}", slug[..MAX_SLUG - 9].trim_suffix('-'), &digest(&[&self.0]).to_string()[..8]);
            }
            Slug(slug)
        })
    }
}

text_type!(
    /// What to build, such as a commit or an image tag.
    Revision,
    |text| line("revision", text, 512)
);

text_type!(
    /// Makes a repeat of a request, within 24 hours, give the first one's deployment.
    IdempotencyKey,
    |text| {
        let text = text.trim();
        line("Idempotency-Key", text.strip_circumfix('"', '"').unwrap_or(text), 255)
    }
);

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_slug_is_a_dns_label() {
        assert_eq!(" Shop-2 ".parse::<Slug>().unwrap().as_str(), "shop-2");
        for bad in ["", "-a", "a-", "xn--a", "a_b", "a.b", "é", &"a".repeat(64)] {
            assert!(bad.parse::<Slug>().is_err(), "{bad}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn every_app_id_has_a_valid_slug(id in "[aB0][aB0._-]{0,127}") {
            let slug = id.parse::<AppId>().unwrap().default_slug();
            prop_assert_eq!(slug.as_str().parse(), Ok(slug));
        }

        #[test]
        fn a_pattern_covers_another_only_if_it_matches_all_its_apps(wide in "[ab*]{1,4}", narrow in "[ab*]{1,4}", id in "[ab]{1,5}") {
            let ([wide, narrow], id) = ([wide, narrow].map(AppPattern), AppId(id));
            prop_assert!(!wide.covers(&narrow) || !narrow.matches(&id) || wide.matches(&id));
        }

        #[test]
        fn parsing_a_slug_twice_or_in_capitals_changes_nothing(text in "[ a-zA-Z0-9é_-]{0,8}") {
            let slug = text.parse::<Slug>().ok();
            prop_assert_eq!(&slug, &text.to_ascii_uppercase().parse().ok());
            prop_assert_eq!(&slug, &slug.as_ref().map(|slug| slug.as_str().parse().unwrap()));
        }
    }
}
