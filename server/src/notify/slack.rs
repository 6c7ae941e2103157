//! An event as a Slack message. Whatever came from a build is `plain_text`, which Slack neither formats nor links.

use samebits_model::difference::Impact;
use samebits_model::event::{CheckNews, Event, EventData, EventType, Finding};
use samebits_model::fix::RecipeChange;
use samebits_model::text::clip;
use serde_json::{Value, json};

/// Slack refuses a longer text in a block.
const BLOCK_BYTES: usize = 2900;

pub fn message(event: &Event) -> Value {
    let (headline, details, url) = match &event.data {
        EventData::Check(news) => (headline(event.r#type, news), details(news), Some(&news.url)),
        EventData::Worker { worker, host, last_seen_at, url } => (
            format!("The worker {worker} on {host} has been silent since {}", last_seen_at.format("%F %T UTC")),
            Vec::new(),
            Some(url),
        ),
        EventData::Test { message } => (message.clone(), Vec::new(), None),
    };
    let plain =
        |text: &String| json!({ "type": "plain_text", "text": clip(&escape(text), BLOCK_BYTES), "emoji": false });
    let link = url.map(|url| json!({ "type": "mrkdwn", "text": format!("<{}|Open in samebits>", escape(url)) }));
    let texts = [&headline].into_iter().chain(&details).map(plain).chain(link);
    let blocks: Vec<_> = texts.map(|text| json!({ "type": "section", "text": text })).collect();
    // `text` is all that notifications show, and all that other chat services with Slack's format read.
    let whole: Vec<_> = [&headline].into_iter().chain(&details).chain(url).map(|line| escape(line)).collect();
    json!({ "text": whole.join("\n"), "mrkdwn": false, "unfurl_links": false, "blocks": blocks })
}

fn headline(kind: EventType, news: &CheckNews) -> String {
    let what = match kind {
        EventType::ProjectRegressed => "has a new difference",
        EventType::ProjectRecovered => "has recovered",
        EventType::CheckFailed => "could not be checked",
        EventType::StudyFinished => "was studied",
        _ => "was checked",
    };
    let short = |commit: &String| commit.chars().take(10).collect::<String>();
    let on = news.r#ref.as_ref().map(|name| format!(" on {}", name.trim_start_matches("refs/heads/")));
    let at = news.commit.as_ref().map(|commit| format!(" at {}", short(commit)));
    let good = news.last_good_commit.as_ref().filter(|good| Some(*good) != news.commit.as_ref());
    let since = good.map(|commit| format!(" (last good: {})", short(commit)));
    format!("{} {what}{}", news.project, [on, at, since].into_iter().flatten().collect::<String>())
}

fn details(news: &CheckNews) -> Vec<String> {
    let more = (news.more_findings > 0).then(|| format!("And {} more.", news.more_findings));
    let line = news.line.as_ref().map(|line| format!("Line: {line}"));
    let step = line
        .into_iter()
        .chain(news.step.as_ref().map(|step| format!("Step: {step}")))
        .reduce(|a, b| format!("{a}\n{b}"));
    let fix = news.fix.as_ref().map(|fix| {
        let change = [fix.patch.clone(), fix.recipe.as_ref().map(RecipeChange::to_toml)].into_iter().flatten();
        format!(
            "{}: {}\n{}",
            if fix.verified { "Verified fix" } else { "Fix, not verified" },
            fix.summary,
            String::from_iter(change)
        )
    });
    let bisection = news.bisection_url.as_ref().map(|url| format!("A bisection has started: {url}"));
    let findings = news.findings.iter().map(finding).chain(more);
    [news.summary.clone()].into_iter().chain(findings).chain(step).chain(fix).chain(bisection).collect()
}

fn finding(Finding { location, impact, cause, factors, a, b, remedy, replay, .. }: &Finding) -> String {
    let touches = match impact {
        Impact::Metadata => "only metadata".into(),
        Impact::Undecoded => "bytes that may hold code".into(),
        Impact::Data | Impact::Code => impact.to_string(),
    };
    let moved_by = (!factors.is_empty())
        .then(|| format!("Moved by {}.", factors.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")));
    let what = format!("{location}\n{cause}, in {touches}: {a} → {b}");
    [Some(what), moved_by, remedy.clone(), replay.clone()].into_iter().flatten().collect::<Vec<_>>().join("\n")
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
