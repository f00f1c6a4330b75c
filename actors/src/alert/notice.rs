//! The alerts that Soloist raises about its own work.

use super::{AlertName, Raise, Severity, Subject};
use crate::text::Trusted;

pub(crate) struct Notice {
    pub name: &'static str,
    severity: Severity,
}

impl Notice {
    pub const PUBLISH_FAILED: Self = Self { name: "publish_failed", severity: Severity::P2 };
    pub const PUBLISH_ABANDONED: Self = Self { name: "publish_abandoned", severity: Severity::P2 };
    pub const BUILD_STALLED: Self = Self { name: "build_stalled", severity: Severity::P2 };
    pub const ORCHESTRATOR_UNREACHABLE: Self = Self { name: "orchestrator_unreachable", severity: Severity::P1 };
    pub const STORE_UNREACHABLE: Self = Self { name: "store_unreachable", severity: Severity::P1 };
    pub const DELIVERY_FAILED: Self = Self { name: "delivery_failed", severity: Severity::P1 };
    pub const JOB_IN_TROUBLE: Self = Self { name: "job_in_trouble", severity: Severity::P1 };
    pub const SINK_TEST: Self = Self { name: "soloist_test", severity: Severity::P3 };

    pub fn has_name(name: &AlertName) -> bool {
        let all = [
            Self::PUBLISH_FAILED,
            Self::PUBLISH_ABANDONED,
            Self::BUILD_STALLED,
            Self::ORCHESTRATOR_UNREACHABLE,
            Self::STORE_UNREACHABLE,
            Self::DELIVERY_FAILED,
            Self::JOB_IN_TROUBLE,
            Self::SINK_TEST,
        ];
        all.iter().any(|own| own.name == name.as_str())
    }

    pub fn about(&self, subject: &str, message: String) -> Raise {
        Raise {
            subject: Some(Subject::trusted(subject.to_owned())),
            severity: self.severity,
            message: Some(message),
            ..Raise::new(AlertName::trusted(self.name.to_owned()))
        }
    }
}
