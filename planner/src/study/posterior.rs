//! How likely each commit is to be the first bad one, and which to build next.
//!
//! Runs that differ prove a commit bad, but equal runs prove nothing: the fault may not have shown. So each commit
//! keeps a probability. It assumes that the fault stays, at one rate, from the first bad commit on; that rate is
//! unknown, and is integrated out, so a lucky start cannot make the search overconfident.

use std::ops::RangeInclusive;

use samebits_model::study::CommitStanding;
use statrs::function::beta::ln_beta;

/// A commit that is already built is worth this much in log odds, for the checkout and the held run that it spares.
const HEAD_START: f64 = 0.7;

#[derive(Clone, Copy)]
pub struct Sample {
    pub standing: CommitStanding,
    /// Of the runs after its first: how many showed a fault, and how many did not.
    pub hits: u32,
    pub misses: u32,
    /// Whether its checkout has been made.
    pub is_open: bool,
    pub can_run: bool,
}

pub struct Posterior<'s> {
    samples: &'s [Sample],
    pub probabilities: Vec<f64>,
}

impl<'s> Posterior<'s> {
    /// The last sample must be bad. If `is_certain`, one run tells a good commit from a bad one.
    pub fn new(samples: &'s [Sample], is_certain: bool) -> Self {
        let first_bad =
            samples.iter().position(|sample| sample.standing == CommitStanding::Bad).unwrap_or(samples.len() - 1);
        let last_good = samples[..first_bad].iter().rposition(|sample| sample.standing == CommitStanding::Good);
        let hits = f64::from(samples.iter().map(|sample| sample.hits).sum::<u32>());
        let (mut misses, mut weights) = (0.0, vec![f64::NEG_INFINITY; samples.len()]);
        for (index, sample) in samples.iter().enumerate().rev() {
            misses += f64::from(sample.misses);
            if index <= first_bad && !(is_certain && Some(index) <= last_good) {
                weights[index] = ln_beta(hits + 1.0, misses + 1.0);
            }
        }
        let relative: Vec<_> = weights.iter().map(|weight| (weight - weights[first_bad]).exp()).collect();
        let total: f64 = relative.iter().sum();
        Self { samples, probabilities: relative.iter().map(|weight| weight / total).collect() }
    }

    /// A commit with the skipped ones just before it, which nothing can tell apart, and their probability.
    pub fn likeliest(&self) -> (RangeInclusive<usize>, f64) {
        let (mut best, mut start) = ((0..=0, 0.0), 0);
        for (end, _) in self.samples.iter().enumerate().filter(|(_, sample)| sample.standing != CommitStanding::Skipped)
        {
            let probability = self.probabilities[start..=end].iter().sum();
            if probability >= best.1 {
                best = (start..=end, probability);
            }
            start = end + 1;
        }
        best
    }

    /// A commit for each of `count` runs, at even steps of the chance that it is bad. One may come several times.
    pub fn next(&self, count: usize) -> Vec<usize> {
        let log_odds = |share: f64| (share / (1.0 - share)).ln();
        let chances = self.probabilities.iter().scan(0.0, |sum, probability| {
            *sum += probability;
            Some(*sum)
        });
        let is_undecided = |sample: &Sample| sample.standing != CommitStanding::Bad;
        let undecided =
            self.samples.iter().zip(chances).enumerate().take_while(|(_, (sample, _))| is_undecided(sample));
        let candidates: Vec<_> = undecided.filter(|(_, (sample, chance))| sample.can_run && *chance > 0.0).collect();
        let nearest = |step: usize| {
            let target = log_odds(step as f64 / (count + 1) as f64);
            let distance = |(sample, chance): (&Sample, f64)| {
                (log_odds(chance.min(1.0 - f64::EPSILON)) - target).abs()
                    - if sample.is_open { HEAD_START } else { 0.0 }
            };
            candidates.iter().min_by(|a, b| distance(a.1).total_cmp(&distance(b.1))).map(|(index, _)| *index)
        };
        (1..=count).filter_map(nearest).map(|index| self.or_measure_rate(index)).collect()
    }

    /// Equal runs say little while the rate might be tiny. Once a commit has had more than the bad ones, they get theirs.
    fn or_measure_rate(&self, index: usize) -> usize {
        let bad = || self.samples.iter().enumerate().filter(|(_, sample)| sample.standing == CommitStanding::Bad);
        let measured: u32 = bad().map(|(_, sample)| sample.hits + sample.misses).sum();
        let is_due = self.samples[index].misses > measured;
        bad().find(|(_, sample)| is_due && sample.can_run).map_or(index, |(bad, _)| bad)
    }
}
