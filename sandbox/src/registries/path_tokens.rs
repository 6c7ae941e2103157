//! Some mirrors take a token as a part of their URL's path. It must reach no recipe, report or log.

use url::Url;

/// The shortest that mirrors are known to issue.
const SHORTEST_TOKEN: usize = 16;
const PLACEHOLDER: &str = "mirror-token-";

/// Each token, with the index that it is for.
#[derive(Default)]
pub struct PathTokens(Vec<(Url, String)>);

impl PathTokens {
    /// `variable` gives the value of one of a job's variables.
    pub fn of(variable: impl Fn(&str) -> Option<String>) -> Self {
        let values = ["PIP_INDEX_URL", "PIP_EXTRA_INDEX_URL", "PIP_FIND_LINKS", super::CRATES_INDEX].map(variable);
        let words = values.iter().flatten().flat_map(|value| value.split_whitespace());
        let mut tokens = Vec::new();
        for index in words.filter_map(|word| Url::parse(word.trim_start_matches("sparse+")).ok()) {
            let found = index.path().split('/').filter(|part| index.has_host() && may_be_token(part));
            tokens.extend(found.map(|token| (index.clone(), token.to_owned())));
        }
        Self(tokens)
    }

    pub fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(_, token)| &**token)
    }

    /// The URL with a placeholder for each token.
    pub fn hide(&self, url: &Url) -> Url {
        replace_parts(url, self.with_placeholders(url))
    }

    /// Undoes [`Self::hide`].
    pub fn restore(&self, url: &Url) -> Url {
        replace_parts(url, self.with_placeholders(url).map(|(token, placeholder)| (placeholder, token)))
    }

    /// Only those of this URL's own server, so that no other is ever sent one.
    fn with_placeholders(&self, url: &Url) -> impl Iterator<Item = (String, String)> {
        let own = self.0.iter().filter(|(index, _)| index.origin() == url.origin());
        own.zip(1..).map(|((_, token), number)| (token.clone(), format!("{PLACEHOLDER}{number}")))
    }
}

/// A name that is taken for a token is only hidden, and still works.
fn may_be_token(part: &str) -> bool {
    part.len() >= SHORTEST_TOKEN && part.contains(|c: char| c.is_ascii_digit() || c.is_ascii_uppercase())
}

fn replace_parts(url: &Url, replacements: impl Iterator<Item = (String, String)>) -> Url {
    let replacements: Vec<_> = replacements.collect();
    let replaced = |part| replacements.iter().find(|(from, _)| from == part).map_or(part, |(_, to)| to.as_str());
    let mut changed = url.clone();
    changed.set_path(&Vec::from_iter(url.path().split('/').map(replaced)).join("/"));
    changed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_hidden_and_goes_back_only_to_its_own_server() {
        let index = "sparse+https://example.org/aBcDeFgHiJkLmNoP/our-own-long-mirror/";
        let tokens = PathTokens::of(|name| (name == crate::CRATES_INDEX).then(|| index.into()));
        let [real, hidden, elsewhere] = [
            "https://example.org/aBcDeFgHiJkLmNoP/our-own-long-mirror/a%20b.crate",
            "https://example.org/mirror-token-1/our-own-long-mirror/a%20b.crate",
            "https://example.com/mirror-token-1/a.crate",
        ]
        .map(|url| Url::parse(url).unwrap());
        assert_eq!(
            [tokens.hide(&real), tokens.restore(&hidden), tokens.restore(&elsewhere)],
            [hidden, real, elsewhere]
        );
    }
}
