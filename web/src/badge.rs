//! A state as a word, a sign and a colour, so that it never rests on colour alone.

use askama::Template;
use askama::filters::HtmlSafe;
use samebits_model::against::MatchResult;
use samebits_model::api::CheckSummary;
use samebits_model::history::Entry;
use samebits_model::report::{Effect, Stability, State, Verdict};

#[derive(Template)]
#[template(path = "parts/badge.html")]
pub struct Badge {
    tone: Tone,
    label: String,
    shape: Shape,
}

enum Shape {
    Pill,
    /// The sign alone. The word is left to tooltips and screen readers.
    Tile,
    /// A tile with its word, for a legend.
    Key,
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
const PINNED: Tone = Tone { class: "aside", sign: 'p' };
const WAIVED: Tone = Tone { class: "warn", sign: '≈' };

impl Badge {
    pub fn of_check(check: &CheckSummary) -> Self {
        match (check.match_result, &check.verdict) {
            (Some(result), _) if check.state == State::Finished => Self::of_match(result, check.passes == Some(true)),
            (None, Some(Verdict::Reproducible)) if check.passes == Some(false) => Self::new(UNKNOWN, "not verified"),
            (_, Some(verdict)) => Self::of_verdict(verdict),
            (_, None) => Self::of_state(&check.state),
        }
    }

    pub fn of_match(result: MatchResult, passes: bool) -> Self {
        match result {
            MatchResult::Identical => Self::new(GOOD, result),
            MatchResult::SameContents if passes => Self::new(Tone { sign: '≈', ..GOOD }, result),
            MatchResult::Different if passes => Self::new(WAIVED, "different, waived"),
            MatchResult::SameContents | MatchResult::Different => Self::new(BAD, result),
        }
    }

    pub fn of_state(state: &State) -> Self {
        let tone = match state {
            State::Errored => BROKEN,
            State::Queued | State::Running => BUSY,
            State::Finished | State::Cancelled => ASIDE,
        };
        Self::new(tone, state)
    }

    pub fn of_verdict(verdict: &Verdict) -> Self {
        let tone = match verdict {
            Verdict::Reproducible => GOOD,
            Verdict::Nondeterministic => BAD,
            Verdict::Failed => BROKEN,
            Verdict::Inconclusive => UNKNOWN,
        };
        Self::new(tone, verdict)
    }

    pub fn of_entry(entry: &Entry) -> Self {
        match (entry.verdict, entry.passes) {
            _ if !entry.untested.is_empty() => Self::new(UNKNOWN, format!("{} not retested", entry.untested[0])),
            _ if let Some(result) = entry.match_result => Self::of_match(result, entry.passes),
            (Verdict::Nondeterministic, true) => Self::new(WAIVED, "differs, waived"),
            (Verdict::Reproducible, false) => Self::new(BAD, "does not match"),
            _ => Self::of_verdict(&entry.verdict),
        }
    }

    pub fn of_effect(effect: &Effect) -> Self {
        let tone = match effect {
            Effect::Matters => BAD,
            Effect::NoEffect => GOOD,
            Effect::NotTested => UNKNOWN,
            Effect::Pinned => PINNED,
            Effect::Skipped => ASIDE,
        };
        Self::new(tone, effect.to_string().replace('-', " "))
    }

    pub fn of_stability(stability: &Stability) -> Self {
        let tone = match stability {
            Stability::Stable => GOOD,
            Stability::BuiltOnce => UNKNOWN,
            _ => BAD,
        };
        Self::new(tone, stability)
    }

    pub fn of_section(differs: &Option<bool>) -> Self {
        match differs {
            Some(true) => Self::new(BAD, "differed"),
            Some(false) => Self::new(GOOD, "did not differ"),
            None => Self::new(UNKNOWN, "cannot tell"),
        }
    }

    pub fn of_delivery(state: &str) -> Self {
        match state {
            "delivered" => Self::good(state),
            "failed" => Self::warning(state),
            "pending" => Self::busy(state),
            _ => Self::aside(state),
        }
    }

    pub fn good(label: &str) -> Self {
        Self::new(Tone { sign: '✓', ..GOOD }, label)
    }

    pub fn bad(label: &str) -> Self {
        Self::new(BAD, label)
    }

    pub fn warning(label: &str) -> Self {
        Self::new(BROKEN, label)
    }

    pub fn unknown(label: &str) -> Self {
        Self::new(UNKNOWN, label)
    }

    pub fn busy(label: &str) -> Self {
        Self::new(BUSY, label)
    }

    pub fn aside(label: &str) -> Self {
        Self::new(ASIDE, label)
    }

    pub fn tile(self) -> Self {
        Self { shape: Shape::Tile, ..self }
    }

    pub fn key(self) -> Self {
        Self { shape: Shape::Key, ..self }
    }

    fn new(tone: Tone, label: impl ToString) -> Self {
        Self { tone, label: label.to_string(), shape: Shape::Pill }
    }
}

impl HtmlSafe for Badge {}
