//! Finds the host that often disagrees with the others.

use std::collections::BTreeSet;

use samebits_model::ids::TeamId;
use samebits_model::workload::HostRecord;
use sqlx::PgPool;

use crate::error::Result;

const CHECKS: i64 = 200;
/// Fewer checks than this, of the host or of the others, show nothing.
const FEWEST: usize = 3;
const TIMES_AS_OFTEN: usize = 3;

/// The hosts of one check, and those of them that disagreed.
struct HostComparison {
    hosts: Vec<String>,
    disagreeing_hosts: Vec<String>,
}

pub async fn records(pool: &PgPool, team: TeamId) -> Result<Vec<HostRecord>> {
    let comparisons = sqlx::query_as!(
        HostComparison,
        "select hosts, disagreeing_hosts from history where team_id = $1 and hosts <> '{}' order by position desc limit $2",
        team.0,
        CHECKS
    );
    Ok(judge(&comparisons.fetch_all(pool).await?))
}

/// It takes two to disagree, so a host stands out only where the others get on with each other.
fn judge(comparisons: &[HostComparison]) -> Vec<HostRecord> {
    let record = |host: &String| {
        let has_two_others = |hosts: &[String]| hosts.iter().filter(|other| *other != host).count() > 1;
        let with: Vec<_> = comparisons.iter().filter(|comparison| comparison.hosts.contains(host)).collect();
        let among_others: Vec<_> = comparisons.iter().filter(|comparison| has_two_others(&comparison.hosts)).collect();
        let own: Vec<_> = with.iter().filter(|comparison| comparison.disagreeing_hosts.contains(host)).collect();
        let partners: BTreeSet<_> =
            own.iter().flat_map(|comparison| &comparison.disagreeing_hosts).filter(|other| *other != host).collect();
        let others = among_others.iter().filter(|comparison| has_two_others(&comparison.disagreeing_hosts)).count();
        let is_outlier = own.len() >= FEWEST
            && among_others.len() >= FEWEST
            && partners.len() > 1
            && own.len() * among_others.len() >= TIMES_AS_OFTEN * others * with.len();
        HostRecord { host: host.clone(), checks: with.len() as u32, disagreements: own.len() as u32, is_outlier }
    };
    let hosts: BTreeSet<_> = comparisons.iter().flat_map(|comparison| &comparison.hosts).collect();
    let mut records: Vec<_> = hosts.into_iter().map(record).collect();
    records.sort_by_key(|record| std::cmp::Reverse((record.is_outlier, record.disagreements)));
    records
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each pair of hosts meets four times.
    fn outliers(hosts: &[&str], disagree: impl Fn(&str, &str) -> bool) -> Vec<String> {
        let pairs = hosts.iter().flat_map(|a| hosts.iter().filter(move |b| a != *b).map(move |b| (*a, *b)));
        let comparison = |(a, b): (&str, &str)| {
            let hosts = vec![a.to_owned(), b.to_owned()];
            HostComparison { disagreeing_hosts: if disagree(a, b) { hosts.clone() } else { Vec::new() }, hosts }
        };
        let comparisons: Vec<_> = pairs.clone().chain(pairs).map(comparison).collect();
        judge(&comparisons).into_iter().filter(|record| record.is_outlier).map(|record| record.host).collect()
    }

    #[test]
    fn only_a_host_that_disagrees_where_the_others_agree_stands_out() {
        let with_odd = |a: &str, b: &str| a == "odd" || b == "odd";
        assert_eq!(outliers(&["north", "south", "odd"], with_odd), ["odd"]);
        assert_eq!(outliers(&["north", "south", "east", "west", "odd"], with_odd), ["odd"]);
        assert!(outliers(&["north", "odd"], with_odd).is_empty());
        assert!(outliers(&["north", "south", "east"], |_, _| true).is_empty());
    }

    #[test]
    fn a_host_stands_out_even_where_all_take_part_in_every_check() {
        let outliers = |disagreements: [&str; 6]| {
            let names = |names: &str| names.split(' ').map(String::from).collect();
            let comparisons = disagreements
                .map(|hosts| HostComparison { hosts: names("north south odd"), disagreeing_hosts: names(hosts) });
            Vec::from_iter(judge(&comparisons).into_iter().filter(|record| record.is_outlier).map(|record| record.host))
        };
        assert_eq!(
            outliers(["north odd", "south odd", "north south odd", "north odd", "south odd", "south odd"]),
            ["odd"]
        );
        assert!(
            outliers(["north odd", "south odd", "north south", "north odd", "south odd", "north south"]).is_empty()
        );
        assert!(outliers(["north south odd"; 6]).is_empty());
    }
}
