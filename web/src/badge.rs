//! A state as a word, a sign and a colour, so that it never rests on colour alone.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::api::CheckSummary;
use samebits_model::report::{Effect, Stability, State, Verdict};

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<span class="badge {{ tone.class }}"><span aria-hidden="true">{{ tone.sign }}</span> {{ label }}</span>"#
)]
pub struct Badge {
    tone: Tone,
    label: String,
}

struct Tone {
    class: &'static str,
    sign: char,
}

const GOOD: Tone = Tone { class: "good", sign: '=' };
const BAD: Tone = Tone { class: "bad", sign: '≠' };
const BROKEN: Tone = Tone { class: "warn", sign: '!' };
const UNKNOWN: Tone = Tone { class: "unknown", sign: '?' };
const BUSY: Tone = Tone { class: "busy", sign: '…' };
const ASIDE: Tone = Tone { class: "aside", sign: '–' };

impl Badge {
    pub fn of_check(check: &CheckSummary) -> Self {
        let tone = match (check.verdict, check.state) {
            (Some(Verdict::Reproducible), _) => GOOD,
            (Some(Verdict::Nondeterministic), _) => BAD,
            (Some(Verdict::Failed), _) | (None, State::Errored) => BROKEN,
            (Some(Verdict::Inconclusive), _) => UNKNOWN,
            (None, State::Queued | State::Running) => BUSY,
            (None, _) => ASIDE,
        };
        Self { tone, label: check.verdict.map_or(check.state.to_string(), |verdict| verdict.to_string()) }
    }

    pub fn of_effect(effect: &Effect) -> Self {
        let tone = match effect {
            Effect::Matters => BAD,
            Effect::NoEffect => GOOD,
            Effect::NotTested => UNKNOWN,
            Effect::Pinned | Effect::Skipped => ASIDE,
        };
        Self { tone, label: effect.to_string() }
    }

    pub fn of_stability(stability: &Stability) -> Self {
        let tone = match stability {
            Stability::Stable => GOOD,
            Stability::BuiltOnce => UNKNOWN,
            _ => BAD,
        };
        Self { tone, label: stability.to_string() }
    }
}

impl HtmlSafe for Badge {}
