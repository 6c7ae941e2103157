//! Looks for a fix: drafts a patch for all the known origins, rebuilds with it, and learns from what still differs.
//!
//! One fault hides another downstream of it, since a process that reads a differing file counts as a mere carrier. So
//! the runs of a fix are traced too, and their origins go into the next draft.

mod proof;

use std::collections::BTreeSet;

use samebits_model::difference::{Cause, Difference};
use samebits_model::factor::Factor;
use samebits_model::fix::{Fix, FixKind};
use samebits_model::recipe::Toolchain;
use samebits_model::section::breadcrumb;
use samebits_model::step::{Invocation, Step};
use samebits_model::task::Snapshot;
use samebits_model::text::list;
use samebits_remedy::{Draft, Project, Remedy};

use self::proof::{Finding, Proof};
use crate::lab::{Compared, Lab, Waiting};
use crate::site::{Site, Sites, suspects};
use crate::steps::{self, Retraced};
use crate::survey::Survey;

const ATTEMPTS: usize = 5;
/// 1980-01-02, which a zip can hold in every time zone.
const EARLIEST_DATE: i64 = 315_619_200;
const NAMED: usize = 3;

#[derive(Default)]
pub struct Mending {
    pub fix: Option<Fix>,
    /// Why the last draft was no good, if there is no fix.
    pub setback: Option<String>,
}

/// One factor at one origin, and the remedies for it that are not yet ruled out.
struct Concern {
    origin: Invocation,
    factor: Factor,
    remedies: Vec<Remedy>,
}

pub fn mend<'e>(
    lab: &Lab<'e>,
    survey: &Survey<'e>,
    source: &'e Snapshot,
    retraced: &Retraced,
) -> Result<Mending, Waiting> {
    let (recipe, mut scripts) = (&lab.evidence.recipe, retraced.scripts.clone());
    let date = fixed_date(lab, source);
    let mut concerns = Vec::new();
    for (step, causes) in &retraced.steps {
        let project = Project { recipe, scripts: &scripts, date };
        concerns.extend(step.factors.iter().filter_map(|factor| Concern::new(&project, step, *factor, causes)));
    }

    let (mut mending, mut most_mended, mut tried) = (Mending::default(), 0, Vec::new());
    while !concerns.is_empty() && tried.len() < ATTEMPTS {
        let chosen: Vec<_> = concerns.iter().map(|concern| &concern.remedies[0]).collect();
        let draft = samebits_remedy::draft(&Project { recipe, scripts: &scripts, date }, &chosen);
        if tried.contains(&draft) {
            break;
        }
        let Proof { finding, runs } = proof::prove(lab, survey, source, &draft)?;
        let fix = |verified, evidence| Some(Fix { verified, runs: runs.clone(), ..describe(&draft, evidence) });
        let setback =
            |why: &str| Some(format!("A patch was tried and is not offered, because {why}. It was: {}", draft.summary));
        match finding {
            Finding::Holds(evidence) => return Ok(Mending { fix: fix(true, evidence), setback: None }),
            Finding::Unproven(why) => {
                let unproven = fix(false, format!("It is not proved, because {why}."));
                return Ok(Mending { fix: mending.fix.or(unproven), setback: None });
            }
            Finding::Harms(why) => {
                mending.setback = setback(&why);
                // Which remedy did the harm is unknown, so each may come round again.
                concerns.iter_mut().for_each(|concern| concern.remedies.rotate_left(1));
            }
            Finding::Differs(compared) => {
                let mended = (&steady_sites(survey) - &Site::all_in(compared.comparison)).len();
                if mended > most_mended {
                    (mending.fix, most_mended) =
                        (fix(false, format!("It is partial: {}.", what_is_left(&compared))), mended);
                }
                mending.setback = setback(&what_is_left(&compared));
                let mut left = Retraced::default();
                left.add(&compared, steps::origins(lab, &compared, source)?, |roots| suspected(survey, roots));
                scripts.append(&mut left.scripts);
                reconsider(&mut concerns, &Project { recipe, scripts: &scripts, date }, &left);
            }
        }
        tried.push(draft);
    }
    Ok(Mending { setback: mending.setback.filter(|_| mending.fix.is_none()), ..mending })
}

/// An origin that is still there gets its next remedy, and a new one its first.
fn reconsider(concerns: &mut Vec<Concern>, project: &Project, left: &Retraced) {
    for (step, causes) in &left.steps {
        let is_about =
            |concern: &Concern, factor: &Factor| concern.factor == *factor && concern.origin.is_like(&step.invocation);
        let unknown = step.factors.iter().filter(|factor| !concerns.iter().any(|concern| is_about(concern, factor)));
        let new: Vec<_> = unknown.filter_map(|factor| Concern::new(project, step, *factor, causes)).collect();
        let is_left = |concern: &&mut Concern| step.factors.iter().any(|factor| is_about(concern, factor));
        let mut failed = concerns.iter_mut().filter(is_left).filter(|concern| concern.remedies.len() > 1).peekable();
        if failed.peek().is_some() {
            failed.for_each(|concern| drop(concern.remedies.remove(0)));
        } else {
            concerns.extend(new);
        }
    }
}

/// No experiment stands behind these, so they only choose remedies, and are never reported.
fn suspected(survey: &Survey, roots: &[&Difference]) -> BTreeSet<Factor> {
    let blamed: BTreeSet<_> =
        survey.series.iter().flat_map(|series| series.diagnosis.blamed.values()).flatten().collect();
    let likeliest = |root: &&Difference| {
        let (known, others): (Vec<Factor>, _) = suspects(root).iter().partition(|factor| blamed.contains(factor));
        if known.is_empty() { others } else { known }
    };
    roots.iter().flat_map(likeliest).collect()
}

/// A site that moves only now and then can seem mended by luck.
fn steady_sites(survey: &Survey) -> Sites {
    let blamed = survey.series.iter().flat_map(|series| &series.diagnosis.blamed);
    blamed.filter(|(_, factors)| !factors.contains(&Factor::Aslr)).map(|(site, _)| site.clone()).collect()
}

fn what_is_left(compared: &Compared) -> String {
    let mut places: Vec<_> =
        compared.comparison.roots().map(|root| format!("{} ({})", breadcrumb(&root.location), root.cause)).collect();
    if places.len() > NAMED {
        let more = places.split_off(NAMED).len();
        places.push(format!("{more} more"));
    }
    format!("the build still differs in {}", list(places))
}

/// The commit's time. Without one, a day before any real file's mtime, since some tools only clamp to it.
fn fixed_date(lab: &Lab, source: &Snapshot) -> i64 {
    let declared = lab.evidence.recipe.effective_toolchains().iter().find_map(Toolchain::source_date_epoch);
    declared.or(source.committed_at.map(|time| time.timestamp())).unwrap_or(EARLIEST_DATE)
}

fn describe(draft: &Draft, evidence: String) -> Fix {
    Fix {
        summary: draft.summary.clone(),
        kind: if draft.change.is_empty() { FixKind::Source } else { FixKind::Recipe },
        patch: draft.patch.clone(),
        recipe: Some(draft.change.clone()).filter(|change| !change.is_empty() && !draft.patch_has_change),
        verified: false,
        evidence,
        runs: Vec::new(),
    }
}

impl Concern {
    fn new(project: &Project, step: &Step, factor: Factor, causes: &BTreeSet<Cause>) -> Option<Self> {
        let remedies = samebits_remedy::remedies(project, step, factor, causes);
        (!remedies.is_empty()).then(|| Self { origin: step.invocation.clone(), factor, remedies })
    }
}
