//! The pages that verify lists of packages.

use askama::Template;
use samebits_model::api::Page;
use samebits_model::ids::VerificationId;
use samebits_model::package::{Verification, VerificationSummary, VerifiedPackage};

use crate::words::counted;
use crate::{Badge, Form, Viewer};

#[derive(Template)]
#[template(path = "verification/new.html")]
pub struct VerifyPage {
    pub viewer: Viewer,
    pub form: Form,
}

#[derive(Template)]
#[template(path = "verification/page.html")]
pub struct VerificationPage {
    pub viewer: Viewer,
    pub id: VerificationId,
    pub verification: Verification,
}

#[derive(Template)]
#[template(path = "verification/list.html")]
pub struct VerificationsPage {
    pub viewer: Viewer,
    pub verifications: Page<VerificationSummary>,
}

impl VerificationPage {
    fn ended(&self) -> usize {
        self.verification.packages.iter().filter(|package| package.state.has_ended()).count()
    }

    fn badge(package: &VerifiedPackage) -> Badge {
        match package.result {
            _ if !package.state.has_ended() => Badge::of_state(&package.state),
            Some(result) => Badge::of_match(result, package.passes),
            None => Badge::unknown("not verified"),
        }
    }
}
